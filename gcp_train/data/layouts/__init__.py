"""Recognising how a data set lies on disk.

Each published layout is a module with `locate(root)`, which gives the folder that holds it or
None, and `read(folder, validation)`. Anything else is class folders or a CSV file.
"""

import tarfile
import zlib
from pathlib import Path

from gcp_train.data.layouts import aircraft, cars, cub, folders, imagenet, imagenet_tar, table
from gcp_train.data.layouts.listing import subfolders
from gcp_train.data.samples import Source, listed
from gcp_train.errors import InputError

_PUBLISHED = (imagenet, imagenet_tar, cub, aircraft, cars)
_MAX_WRAPPERS = 4


def find_source(path: Path, *, validation: bool = True, archives: bool = False) -> Source:
    """The data set at `path`. Without `validation`, its validation split is not looked at.

    Tar files take minutes to index, so they are refused unless `archives` allows them.
    """
    if not path.exists():
        raise InputError(f"There is no data at {path}. Check the path.")
    if path.is_dir():
        source = _read_folder(path, validation, archives)
    elif path.suffix.lower() in (".csv", ".tsv"):
        source = table.read(path, validation)
    else:
        raise InputError(f"{path} is a file, but not a CSV file. Give the data set's folder.")
    if len(source.classes) < 2:
        raise InputError(f"{path} has fewer than two classes. Label its images with at least two.")
    return source


def _read_folder(root: Path, validation: bool, archives: bool) -> Source:
    # Archives often unpack into a folder that holds nothing but another.
    for _ in range(_MAX_WRAPPERS):
        found = [(layout, folder) for layout in _PUBLISHED if (folder := layout.locate(root))]
        inside = subfolders(root)
        if found or len(inside) != 1 or folders.split_of(inside[0].name):
            break
        if not subfolders(inside[0]) and not any(each.locate(inside[0]) for each in _PUBLISHED):
            break
        root = inside[0]
    if not found:
        return folders.read(root, validation)
    if len(found) > 1:
        places = [str(folder) for _, folder in found]
        raise InputError(f"{root} holds several data sets:{listed(places)}Give one of them.")
    [(layout, folder)] = found
    if layout is imagenet_tar and not archives:
        raise InputError(f"{root} holds tar files. Run `gcp-train prepare` on it first.")
    try:
        return layout.read(folder, validation)
    except InputError:
        raise
    except FileNotFoundError as error:
        raise InputError(f"{error.filename} is missing. Download the data set again.") from error
    except (ValueError, LookupError, EOFError, tarfile.TarError, zlib.error) as error:
        raise InputError(
            f"A label file or archive in {folder} is damaged or incomplete ({error!r}). "
            "Download it again."
        ) from error
