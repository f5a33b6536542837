"""Disks, buckets and brokers."""

from hushtally.storage.files import (
    FileInfo,
    base_name,
    canonical,
    delete,
    exists,
    explain,
    folders_in,
    is_folder,
    join,
    links_to,
    names_in,
    read,
    reading,
    starting_with,
    walk,
    write,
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
    "names_in",
    "read",
    "reading",
    "starting_with",
    "walk",
    "write",
]
