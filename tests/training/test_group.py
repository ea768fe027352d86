import socket

import pytest

from gcp_train.training.group import outward_interface

ROUTES = "Iface\tDestination\tGateway\nib0\t0000A8C0\t00000000\neth0\t00000000\t0100000A\n"


@pytest.mark.parametrize(("address", "interface"), [("127.0.1.1", "eth0"), ("10.0.0.5", None)])
def test_a_host_named_as_loopback_offers_its_default_route(
    tmp_path, monkeypatch, address, interface
):
    monkeypatch.setattr(socket, "gethostbyname", lambda name: address)
    (tmp_path / "route").write_text(ROUTES)
    assert outward_interface(tmp_path / "route") == interface
