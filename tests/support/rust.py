"""Builds plugins against the crate in rust/."""

import fcntl
import hashlib
import json
import os
import shutil
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from support import ROOT, require, run

CRATE = ROOT / "rust"
DEBIAN_CARGO = Path("/usr/bin/cargo")
# The cargo on the PATH, and the oldest that the crate supports.
TOOLCHAINS = ["default", "debian"]

MANIFEST = """
[package]
name = "{name}"
version = "0.0.0"
edition = "{edition}"

[lib]
crate-type = {crate_types}

[dependencies]
anyrt = {{ path = {crate} }}

[workspace]
"""


def cargo(*arguments, toolchain="default", env=None, **options):
    """Run cargo offline, with warnings denied and the toolchain's shared target folder."""
    path = os.environ["PATH"]
    if toolchain == "debian":
        if Path(require("cargo")) == DEBIAN_CARGO:
            pytest.skip("Debian's toolchain is the default one")
        require(str(DEBIAN_CARGO))
        path = f"{DEBIAN_CARGO.parent}{os.pathsep}{path}"
    else:
        require("cargo")
    settings = {
        "PATH": path,
        "CARGO_NET_OFFLINE": "true",
        "CARGO_TARGET_DIR": folder_of(toolchain) / "target",
        "CARGO_TERM_COLOR": "never",
        "RUSTFLAGS": "-Dwarnings",
        "LD_PRELOAD": "",  # a sanitizer would slow the compiler, or stop it
    }
    return run("cargo", *arguments, env=settings | (env or {}), **options)


def folder_of(toolchain):
    return ROOT / "build" / "rust" / toolchain


def write_if_changed(path, text):
    """Cargo goes by the time of the last change."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def write_package(folder, text, name, edition="2021", crate_types=("cdylib",)):
    """Make `folder` a package whose lib.rs is `text`."""
    manifest = MANIFEST.format(
        name=name,
        edition=edition,
        crate_types=json.dumps(crate_types),
        crate=json.dumps(str(CRATE)),
    )
    write_if_changed(folder / "Cargo.toml", manifest)
    write_if_changed(folder / "src" / "lib.rs", text)
    return folder


@contextmanager
def locked(folder):
    """Keeps other test processes out."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@cache
def _tools(toolchain):
    """All that a build depends on, beside the plugin's own text."""
    sources = [*CRATE.glob("**/src/*.rs"), *CRATE.glob("**/Cargo.toml")]
    return [cargo("--version", toolchain=toolchain).stdout, *map(Path.read_text, sorted(sources))]


def build_rust(source, name, *, toolchain="default", edition="2021"):
    """Build a .rs file, or its text, in release mode. Returns the path of libNAME.so.

    Each text gets a path of its own, so building another version leaves this one as it is.
    """
    is_path = isinstance(source, Path) or source.endswith(".rs")
    text = Path(source).read_text() if is_path else source
    home = folder_of(toolchain)
    digest = hashlib.sha256(f"{edition} {text} {_tools(toolchain)}".encode()).hexdigest()[:12]
    library = home / "plugins" / digest / f"lib{name}.so"
    with locked(home):
        if library.exists():
            return library
        package = write_package(home / "packages" / name, text, name, edition)
        cargo("build", "--release", cwd=package, toolchain=toolchain)
        library.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(home / "target" / "release" / library.name, library.with_suffix(".new"))
        library.with_suffix(".new").replace(library)
    return library
