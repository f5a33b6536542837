"""Disks, buckets and brokers."""

from hushtally.storage.file_info import FileInfo
from hushtally.storage.files import (
    base_name,
    delete,
    exists,
    explain,
    is_folder,
    join,
    make_folder_of,
    read,
    read_if_there,
    reading,
    write,
    write_all,
)
from hushtally.storage.private import tighten
from hushtally.storage.walking import (
    canonical,
    folders_in,
    links_to,
    names_in,
    starting_with,
    walk,
    walk_matches,
)

__all__ = [
    "FileInfo",
    "base_name",
    "canonical",
    "delete",
    "exists",
    "explain",
    "folders_in",
    "is_folder",
    "join",
    "links_to",
    "make_folder_of",
    "names_in",
    "read",
    "read_if_there",
    "reading",
    "starting_with",
    "tighten",
    "walk",
    "walk_matches",
    "write",
    "write_all",
]
