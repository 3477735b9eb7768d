"""Builds the Dockerfile's target `prebuilt`, which pulls no image."""

import json
import os
import tomllib

from harness.servers import ROOT
from programs import run

IMAGE = "seawall-test:latest"
BINARY = ROOT / "deploy/prebuilt/seawall"


def build() -> None:
    link_statically()
    try:
        run("docker", "build", "-f", ROOT / "deploy/Dockerfile", "--target", "prebuilt", "-t", IMAGE, ROOT)
    finally:
        # It is a debug build, which nobody should ship by mistake.
        BINARY.unlink()


def link_statically() -> None:
    """Compiles the last crate against the libraries of the workspace's tests.

    `cargo rustc` takes one package, and so would choose other features and compile the libraries again.
    """
    cargo = ("--locked", "--manifest-path", ROOT / "Cargo.toml")
    os.chdir(ROOT)
    # An example brings in the features of the tests' dependencies.
    wanted = ("--workspace", "--example", "caching", "--message-format", "json")
    messages = [
        json.loads(line) for line in run("cargo", "build", *cargo, *wanted, seconds=1800).splitlines()
    ]
    manifest = tomllib.loads((ROOT / "Cargo.toml").read_text())
    lock = tomllib.loads((ROOT / "Cargo.lock").read_text())["package"]
    locked = next(package for package in lock if package["name"] == "seawall")["dependencies"]
    artifacts = [message for message in messages if message["reason"] == "compiler-artifact"]
    directories = {os.path.dirname(file) for artifact in artifacts for file in artifact["filenames"]}
    flags = [f"-Ldependency={directory}" for directory in sorted(directories)]
    # The lock file names a version where there are several.
    for name, _, version in (entry.partition(" ") for entry in locked):
        crate = name.replace("-", "_")
        built = [
            artifact["filenames"]
            for artifact in artifacts
            if artifact["target"]["name"] == crate and artifact["package_id"].endswith(version)
        ]
        flags += [f"--extern={crate}={file}" for files in built[-1:] for file in files]
    flags += [f"-L{path}" for message in messages for path in message.get("linked_paths", [])]
    flags += ["-Ctarget-feature=+crt-static", "-Cstrip=symbols"]
    package = manifest["workspace"]["package"]
    environment = {**os.environ, "CARGO_PKG_VERSION": package["version"], "CARGO_PKG_NAME": "seawall"}
    source = ("src/main.rs", "--crate-name=seawall", f"--edition={package['edition']}")
    run("rustc", *source, *flags, "-o", BINARY, env=environment, seconds=900)
