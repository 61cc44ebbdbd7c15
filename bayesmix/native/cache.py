"""numba's disk cache, made dispensable: what cannot be read is compiled, and what cannot be written is not kept."""

import contextlib
import hashlib
import pickle
from typing import Any

from numba.core import caching, serialize
from numba.core.runtime import rtsys

from bayesmix.progress import announce_compilation


def open_cache(function: Any) -> Any:
    """The cache of a function whose `__qualname__` ends in its fingerprint, or that uses nothing from other files."""
    try:
        return _DiskCache(function)
    except RuntimeError as error:
        # numba has no error of its own for finding no folder that it can write to.
        if "no locator available" not in str(error):
            raise
        return _NoCache()


class _NoCache(caching.NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        announce_compilation()


class _DiskCache(caching.FunctionCache):
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        # The file's name covers the rest. numba's key pickles closures, differently in each process.
        return str(sig), codegen.magic_tuple()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # numba would first import its whole compiler, of which machine code needs only the runtime.
        rtsys.initialize(target_context)
        loaded = self._load_overload(sig, target_context)
        if loaded is None:
            announce_compilation()
        return loaded

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


class _CheckedFiles(caching.IndexDataCacheFile):
    """Adds a checksum, because damaged machine code can unpickle well and then crash the process."""

    def load(self, key: Any) -> Any:
        # Unpickling damaged bytes can raise any error at all.
        with contextlib.suppress(Exception):
            if stored := super().load(key):
                checksum, payload = stored
                if checksum == _checksum(key, payload):
                    return pickle.loads(payload)
        return None

    def save(self, key: Any, data: Any) -> None:
        payload = serialize.dumps(data)
        stored = (_checksum(key, payload), payload)
        try:
            super().save(key, stored)
        except Exception:
            # Saving reads the index first, so a damaged one has to go.
            self.flush()
            super().save(key, stored)


def _checksum(key: Any, payload: bytes) -> bytes:
    # With the key, so that a stray index never leads to another processor's code.
    return hashlib.sha256(repr(key).encode() + payload).digest()
