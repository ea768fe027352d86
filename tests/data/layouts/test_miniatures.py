"""The published layouts in miniature, with images that show their class."""

import io
import os
import tarfile

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat

from gcp_train.data.dataset import open_dataset
from gcp_train.data.layouts import find_source
from gcp_train.data.prepare import prepare
from gcp_train.errors import InputError


def stored(split):
    """The images in a file of raw pixels."""
    beton, content = split.images, np.fromfile(split.images.path, np.uint8)
    return [
        content[row["offset"] :][:size].reshape(row["height"], row["width"], 3)
        for row, size in zip(beton.rows, beton.sizes, strict=True)
    ]


def grey(level):
    Image.new("L", (8, 8), level).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def tar(files, mode="w"):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


def matlab(**content):
    savemat(stream := io.BytesIO(), content)
    return stream.getvalue()


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


@pytest.fixture
def imagenet(tmp_path):
    """The official archives. The class nK has the grey level K, and the devkit its own order."""
    synsets = [(1, "n3"), (2, "n1"), (3, "n2"), (4, "n0")]
    devkit = {
        "kit/data/meta.mat": matlab(
            synsets=np.array(synsets, [("ILSVRC2012_ID", "O"), ("WNID", "O")])
        ),
        "kit/data/ILSVRC2012_validation_ground_truth.txt": b"1\n2\n3\n",
    }
    train = {f"n{k}.tar": tar({f"n{k}_{n}.JPEG": grey(k) for n in range(k)}) for k in (2, 3, 1)}
    val = {f"ILSVRC2012_val_{n:08}.JPEG": grey(k) for n, k in {3: 2, 1: 3, 2: 1}.items()}
    archives = {
        "ILSVRC2012_devkit_t12.tar.gz": tar(devkit, "w:gz"),
        "ILSVRC2012_img_train.tar": tar(train),
        "ILSVRC2012_img_val.tar": tar(val),
    }
    return write(tmp_path / "imagenet", archives)


def test_prepare_reads_imagenets_tar_files(imagenet, tmp_path):
    dataset = prepare(imagenet, tmp_path / "prepared", storage="raw")
    assert dataset.classes == ["n1", "n2", "n3"]
    for split, levels in (dataset.train, [1, 2, 2, 3, 3, 3]), (dataset.validation, [3, 1, 2]):
        assert [image.max() for image in stored(split)] == levels
        assert (split.images.labels + 1).tolist() == levels
    with pytest.raises(InputError, match="Run `gcp-train prepare`"):
        open_dataset(imagenet)


@pytest.mark.parametrize(
    ("archive", "size", "cause"),
    [
        ("img_train.tar", 25_000, "damaged or incomplete"),
        ("img_train.tar", 2 * (512 + 10_240), "no training images:\n  n1"),
        ("img_val.tar", 2048, "damaged or incomplete"),
        ("devkit_t12.tar.gz", 200, "damaged or incomplete"),
    ],
)
def test_a_download_that_stopped_early_is_refused(imagenet, archive, size, cause):
    os.truncate(imagenet / f"ILSVRC2012_{archive}", size)
    with pytest.raises(InputError, match=cause):
        find_source(imagenet, archives=True)


def test_imagenets_flat_validation_needs_its_labels(tree):
    root = tree("train/n1/a.JPEG", "train/n2/a.JPEG", "val/ILSVRC2012_val_00000001.JPEG")
    with pytest.raises(InputError, match=r"no labels.*LOC_val_solution\.csv"):
        find_source(root)


def test_imagenets_validation_may_be_half_sorted(tree):
    root = tree(
        "train/n1/a.JPEG",
        "train/n2/a.JPEG",
        "val/n1/ILSVRC2012_val_1.JPEG",
        "val/ILSVRC2012_val_2.JPEG",
    )
    rows = "ImageId,PredictionString\nILSVRC2012_val_2,n2 0 0\nILSVRC2012_val_1,n1 0 0\n"
    validation = open_dataset(write(root, {"LOC_val_solution.csv": rows})).validation
    assert validation.images.labels.tolist() == [0, 1]


@pytest.fixture
def aircraft(tmp_path):
    """Dark photographs above a white banner."""
    photograph = Image.new("RGB", (1200, 820), "white")
    photograph.paste("black", (0, 0, 1200, 800))
    photograph.save(stream := io.BytesIO(), "JPEG")
    files = {
        "variants.txt": "Cessna 172\r\nF/A-18\r\n",
        "images_variant_trainval.txt": "001 F/A-18\r\n002 Cessna 172\r\n",
        "images_variant_test.txt": "003 F/A-18\r\n\r\n",
    } | {f"images/00{number}.jpg": stream.getvalue() for number in (1, 2, 3)}
    return write(tmp_path / "all/fgvc-aircraft-2013b/data", files).parents[1]


def test_aircrafts_banner_is_cut_once_at_the_original_size(aircraft, tmp_path):
    direct = np.asarray(open_dataset(aircraft).validation.images.read(0))
    dataset = prepare(aircraft, tmp_path / "prepared", max_size=100, storage="raw")
    [shrunk] = stored(dataset.validation)
    assert (direct.shape, shrunk.shape) == ((800, 1200, 3), (100, 150, 3))
    assert direct.max() < 10 and shrunk.max() < 10
    assert dataset.train.images.labels.tolist() == [1, 0]


CUB = {
    "classes.txt": "1 001.Albatross\n2 002.Auklet\n",
    "images.txt": "1 a/1.jpg\n2 b/2.jpg\n3 b/3.jpg\n",
    "image_class_labels.txt": "3 2\n1 1\n2 2\n",
    "train_test_split.txt": "1 1\n2 0\n3 1\n",
}


def test_cubs_lists_are_joined_by_id(tmp_path):
    source = find_source(write(tmp_path, CUB))
    assert (source.train.names, source.train.labels.tolist()) == (["a/1.jpg", "b/3.jpg"], [0, 1])
    assert (source.name, source.validation.names) == (
        "CUB-200-2011 (unofficial split)",
        ["b/2.jpg"],
    )


@pytest.mark.parametrize("name", CUB)
def test_a_truncated_list_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="damaged or incomplete"):
        find_source(write(tmp_path, CUB | {name: CUB[name].partition("\n")[0]}))


def test_two_data_sets_in_one_folder_are_refused(aircraft):
    write(aircraft / "CUB_200_2011", CUB)
    with pytest.raises(InputError, match="several data sets"):
        find_source(aircraft)


def test_cars_are_never_labelled_from_the_wrong_file(tree):
    root = tree("cars_train/cars_train/00001.jpg", "cars_test/cars_test/00001.jpg")
    with pytest.raises(InputError, match=r"cars_annos\.mat numbers the images differently"):
        find_source(write(root, {"cars_annos.mat": ""}))


def test_cars_devkit_alone_allows_only_a_holdout(tmp_path):
    records = np.array([(2, "1.jpg"), (1, "2.jpg")], [("class", "O"), ("fname", "O")])
    files = {
        "devkit/cars_meta.mat": matlab(class_names=np.array(["Volvo", "Audi"], object)),
        "devkit/cars_train_annos.mat": matlab(annotations=records),
        "cars_train/1.jpg": "",
    }
    with pytest.raises(InputError, match=r"without cars_test_annos_withlabels\.mat"):
        find_source(write(tmp_path, files))
    source = find_source(tmp_path, validation=False)
    assert (source.classes, source.train.labels.tolist()) == (["Volvo", "Audi"], [1, 0])
