def test_every_table_has_its_rows(command, patches):
    flags = "--backbone test_resnet --image-size 64 --batch-size 4 --model.channels 8 --steps 2"
    said = command("bench", "step", *flags.split(), "--rounds", 1, "--data", patches).out
    _, *tables = (block.splitlines()[1:] for block in said.split("\n\n"))
    steps, parts, training = (
        {name: float(ratio) for name, _, ratio in (row.rsplit(maxsplit=2) for row in table)}
        for table in tables
    )
    assert list(steps) == ["gap", "legendre"]
    assert {"augmentation", "backbone", "pooling", "classifier", "optimizer"} < set(parts)
    assert abs(sum(parts.values()) - 1) < 0.01
    assert (len(training), training["plain script"], steps["gap"]) == (3, 1, 1)
