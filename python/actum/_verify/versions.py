"""Finds an archive's intact files on S3 under delete markers and overwrites.

A version is known by the signed manifest and its hashes, and not by its id. So this also works in
a copy of the bucket, whose ids differ.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress

from actum._base.bucket import Bucket, Unavailable, Version
from actum._verify.manifest import (
    MANIFEST,
    File,
    Manifest,
    is_signed,
    rank_of,
    read_manifest,
    sha256_of,
)
from actum.errors import Damaged, NotFound


def hidden_versions(
    bucket: Bucket, key: str | None, signers: Collection[str] | None = None
) -> dict[str, str]:
    """For each file whose current version is gone or wrong, the id of an intact earlier one.

    `key` is the log's first key, and `signers` are all its keys, where they are known. It raises
    `Unavailable` if the versions may not be listed.
    """
    history, hidden = bucket.versions(), {}
    manifest = _signed_manifest(bucket, key, signers)
    # A manifest only grows. So one that was put on top of a later one has fewer bytes.
    versions = sorted(history.get(MANIFEST, ()), key=lambda it: -it.size_bytes)
    key = key or (manifest.key if manifest else None)
    for version in versions:
        if version.current and manifest:
            break
        if earlier := _signed_manifest(bucket.at({MANIFEST: version.id}), key, signers):
            if manifest is None or rank_of(earlier) > rank_of(manifest):
                manifest, hidden[MANIFEST] = earlier, version.id
            break
    for file in manifest.files if manifest else ():
        if found := _hidden_version(bucket, file, history.get(file.name, [])):
            hidden[file.name] = found
    return hidden


def _signed_manifest(
    bucket: Bucket, key: str | None, signers: Collection[str] | None
) -> Manifest | None:
    try:
        manifest, _ = read_manifest(bucket)
    except (Damaged, NotFound, Unavailable):
        return None
    if signers is not None:
        may_sign = manifest.signer in signers
    else:
        # Only a verification can tell whether a later key is the log's.
        may_sign = manifest.signer == manifest.key or any(it.seals for it in manifest.files)
    return manifest if key in (None, manifest.key) and may_sign and is_signed(manifest) else None


def _hidden_version(bucket: Bucket, file: File, versions: Sequence[Version]) -> str | None:
    if all(version.current for version in versions):
        return None
    for version in versions:
        place = bucket if version.current else bucket.at({file.name: version.id})
        with suppress(Unavailable), place.local([file.name]) as folder:
            path = folder / file.name
            if path.is_file() and sha256_of(path) == file.sha256:
                return None if version.current else version.id
    return None
