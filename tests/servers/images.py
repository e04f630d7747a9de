"""Builds deploy/Dockerfile as it is, with buildah: there is no Docker engine, and no registry to pull from.

The other images are stand-ins under the real ones' names, made from the programs that the other tests use. Each
archive is kept until what it is built from changes. They need the network, so build them before entering a cluster's.
"""

import hashlib
import os
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.servers.programs import CACHE, KAFKA_JARS, program, run
from tests.support.commands import ROOT

PYTHON = "docker.io/library/python:3.11-slim-trixie"
REDIS = "docker.io/library/redis:7.4-alpine"
KAFKA = "docker.io/apache/kafka:4.1.1"
RELEASES = {"0.1.0": "9dec46c", "0.2.0": "dc229a8"}
LAST_RELEASE = "0.2.0"
_FOLDER = CACHE / "images"
_BUILD_INPUTS = ("deploy/Dockerfile", "pyproject.toml", "constraints.txt", "services", "topics")
# Those that the official Python image has, beside Debian's own base.
_PYTHON_PACKAGES = (
    "ca-certificates,netbase,tzdata,libssl3t64,libsqlite3-0,libffi8,libreadline8t64,libbz2-1.0,liblzma5,libuuid1"
)


def release_checkout(version):
    folder = CACHE / f"release-{version}"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=CACHE) as draft:
            run(program("git"), "archive", f"--output={draft}/files.tar", RELEASES[version], cwd=ROOT)
            shutil.unpack_archive(f"{draft}/files.tar", f"{draft}/files")
            Path(draft, "files").rename(folder)
    return folder


def probewatch_images(checkouts):
    """One for each version's checkout. A build uses one core, so they run side by side, once their base is there."""
    _python_image()
    with ThreadPoolExecutor() as threads:
        return list(threads.map(probewatch_image, checkouts.values(), checkouts.keys()))


def probewatch_image(checkout, version):
    """Its name is the chart's default."""
    name = f"docker.io/library/probewatch:{version}"

    def build(buildah):
        buildah("pull", "--quiet", f"docker-archive:{_python_image()}")
        options = ["--isolation=chroot", "--pull-never", "--format=docker", f"--tag={name}"]
        with tempfile.NamedTemporaryFile("w") as pip_config:
            # Inside the build, pip uses the index and the CA that it uses here. Neither ends up in the image.
            pip_config.write("[global]\n")
            if index := os.environ.get("PIP_INDEX_URL"):
                pip_config.write(f"index-url={index}\n")
            if bundle := os.environ.get("PIP_CERT"):
                pip_config.write("cert=/etc/pip-ca.crt\n")
                options.append(f"--volume={bundle}:/etc/pip-ca.crt:ro")
            pip_config.flush()
            options.append(f"--volume={pip_config.name}:/etc/pip.conf:ro")
            buildah("bud", *options, f"--file={checkout}/deploy/Dockerfile", checkout)

    return _cached(name, build, _digest(checkout / each for each in _BUILD_INPUTS))


def redis_image():
    """Busybox, as in Alpine, and the installed Redis."""

    def fill(root):
        _add_busybox(root)
        (root / "data").mkdir()
        for name in ("redis-server", "redis-cli"):
            shutil.copy(program(name), root / "bin" / name)
            _add_libraries(root, program(name))

    return _stand_in(REDIS, fill, "--env=PATH=/bin", "--workingdir=/data", "--cmd=redis-server")


def kafka_image():
    """Busybox, a Java runtime, and Maven's jars where Apache's image has its own."""

    def fill(root):
        _add_busybox(root)
        java = Path(program("java")).resolve().parents[1]
        modules = "--add-modules=java.se,jdk.unsupported,jdk.management,jdk.security.auth,jdk.crypto.ec"
        run(java / "bin/jlink", modules, "--no-header-files", "--no-man-pages", f"--output={root}/opt/java")
        for file in (java / "bin/java", java / "lib/server/libjvm.so", java / "lib/libzip.so"):
            _add_libraries(root, file)
        # The library for zstd is unpacked from its jar at run time, and was built for an older glibc.
        c_library = next(root.rglob("libc.so.6"))
        shutil.copy(Path("/", c_library.relative_to(root)).with_name("libpthread.so.0"), c_library.parent)
        shutil.copytree(KAFKA_JARS, root / "opt/kafka/libs", ignore=shutil.ignore_patterns("rocksdbjni*"))

    return _stand_in(KAFKA, fill, "--env=PATH=/opt/java/bin:/bin", "--user=appuser")


def _python_image():
    """Debian, and the CPython that runs these tests."""
    prefix = Path(sys.base_prefix)
    if sys.version_info[:2] != (3, 11) or prefix == Path("/usr"):
        pytest.skip("the base image is made from a CPython 3.11 with a prefix of its own, such as pyenv's")

    def fill(root):
        unwanted = [f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "man", "locale")]
        debian = ["--mode=root", "--variant=apt", "--skip=check/qemu", f"--include={_PYTHON_PACKAGES}", "trixie"]
        run(program("mmdebstrap"), "--quiet", *unwanted, *debian, root)
        no_cache = 'DPkg::Post-Invoke {"rm -f /var/cache/apt/archives/*.deb";};\n'
        no_cache += 'Dir::Cache::pkgcache "";\nDir::Cache::srcpkgcache "";\n'
        (root / "etc/apt/apt.conf.d/no-cache").write_text(no_cache)
        left_out = shutil.ignore_patterns("site-packages", "test", "__pycache__", "*.a")
        shutil.copytree(prefix / "lib", root / "usr/local/lib", symlinks=True, ignore=left_out, dirs_exist_ok=True)
        shutil.copy(prefix / "bin/python3.11", root / "usr/local/bin")
        for name in ("python", "python3"):
            (root / "usr/local/bin" / name).symlink_to("python3.11")
        run(program("chroot"), root, "ldconfig")

    return _stand_in(PYTHON, fill, "--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "--env=LANG=C.UTF-8")


def _add_busybox(root):
    for name in ("bin", "tmp", "etc"):
        (root / name).mkdir()
    shutil.copy(program("busybox"), root / "bin")
    for applet in set(run(program("busybox"), "--list").split()) - {"busybox"}:
        (root / "bin" / applet).symlink_to("busybox")


def _add_libraries(root, executable):
    for library in (word for word in run(program("ldd"), executable).split() if word.startswith("/")):
        copy = root / os.path.normpath(library).lstrip("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, copy)


def _stand_in(name, fill, *configuration):
    def build(buildah):
        container = buildah("from", "scratch")
        fill(Path(buildah("mount", container)))
        buildah("config", *configuration, container)
        buildah("commit", "--quiet", "--rm", container, name)

    return _cached(name, build, "")


def _cached(name, build, inputs):
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.skip("building an image needs root on Linux")
    stem = name.rpartition("/")[2].replace(":", "-")
    archive = _FOLDER / f"{stem}.{_digest([Path(__file__)])}{inputs}.tar"
    if not archive.exists():
        _FOLDER.mkdir(parents=True, exist_ok=True)
        with _empty_store() as (buildah, scratch):
            build(buildah)
            buildah("push", "--quiet", name, f"docker-archive:{scratch}/image.tar:{name}")
            for outdated in _FOLDER.glob(f"{stem}.*"):
                outdated.unlink()
            Path(scratch, "image.tar").rename(archive)
    return archive


@contextmanager
def _empty_store():
    with tempfile.TemporaryDirectory(dir=_FOLDER) as scratch:
        command = (program("buildah"), f"--root={scratch}/store", f"--runroot={scratch}/run", "--storage-driver=vfs")
        yield (lambda *words: run(*command, *words).strip()), scratch


def _digest(paths):
    digest = hashlib.sha256()
    for path in paths:
        for file in sorted([path, *path.rglob("*")]):
            if file.is_file() and "__pycache__" not in file.parts:
                digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()[:12]
