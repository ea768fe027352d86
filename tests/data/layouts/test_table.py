import pytest

from gcp_train.data.dataset import open_dataset
from gcp_train.data.layouts import find_source
from gcp_train.errors import InputError

CLEAN = "path,label,split\nin/1.png,crème,train\nin/2.png,007,train\nin/3.png,crème,val\n"


@pytest.fixture
def table(tree):
    root = tree("in/1.png", "in/2.png", "in/3.png")

    def write(text, encoding="utf-8"):
        (root / "labels.csv").write_bytes(text.encode(encoding))
        return root / "labels.csv"

    return write


def test_paths_labels_and_splits(table):
    source = find_source(table(CLEAN))
    assert (source.name, source.classes) == ("labels", ["007", "crème"])
    assert (source.train.names, source.train.labels.tolist()) == (["in/2.png", "in/1.png"], [0, 1])
    assert (source.validation.names, source.validation.labels.tolist()) == (["in/3.png"], [1])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , ").replace("/", "\\"),
        "Our photographs, 2024\n\n" + CLEAN.replace("\n", ",,\n,,,,\n"),
        CLEAN.replace("path,label,split", '"File name",Class,SET').replace("val\n", "Test"),
        CLEAN.replace("in/", "./in/").replace("è", "e\u0300"),
        "id,split,label,path\n0,val,crème,in/3.png\n1,train,007,in/2.png\n2,train,crème,in/1.png",
    ],
)
def test_a_file_as_people_save_it_is_the_same_data_set(table, text):
    clean = open_dataset(table(CLEAN)).fingerprint
    assert open_dataset(table(text)).fingerprint == clean


def test_absolute_paths_and_no_split_column(table, tmp_path):
    rows = "".join(f"{tmp_path}/data/in/{n}.png,{n % 2}\n" for n in (1, 2, 3))
    dataset = open_dataset(table("path,label\n" + rows))
    assert (dataset.train_size, dataset.validation_size) == (2, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.partition("\n")[2], "no header"),
        ("path,label\n", "no training images"),
        (CLEAN + "in/4.png,,train", "line 5: the label is empty"),
        (CLEAN + "in/4.png,007,dev", "line 5: the split 'dev'"),
        (CLEAN + "./in/1.png,crème,val", "line 5: in/1.png is on line 2 too"),
        (CLEAN + "in/4.png,Crème,train", "spelt 'crème' above"),
        (CLEAN + "in/4.png,crème.,train", "spelt 'crème' above"),
        (CLEAN + "in/4.png,００７,train", "spelt '007' above"),
        (CLEAN + "in/4.png,007\0,train", "line 5: a cell holds"),
        (CLEAN + "in/4.png,new,val", "no training images:\n  new"),
        (CLEAN + "in/4.png,007,train", "missing or empty:\n  .*in/4.png"),
        ("path,label\nin/1.png,Ford, Model T", "line 2 has more cells"),
        (CLEAN + 'in/4.png,"007,train\n', "Cannot read"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(table, text, cause):
    with pytest.raises(InputError, match=cause):
        open_dataset(table(text))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_refused(table, encoding):
    with pytest.raises(InputError, match="UTF-8"):
        find_source(table(CLEAN, encoding))


def test_the_folder_points_to_its_table(table):
    with pytest.raises(InputError, match=r"labels\.csv labels them, give that file"):
        find_source(table(CLEAN).parent)
