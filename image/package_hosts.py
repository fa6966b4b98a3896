"""Prints each HOST:PORT that apt, npm, pip and mise fetch from, with the preset that has it."""
import ast
import re
import subprocess
import sys
from contextlib import suppress
from urllib.parse import urlsplit

PORTS = {"http": 80, "https": 443}


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def apt_urls():
    sources = output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)",
                     "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache=")
    for source in set(sources.split()):
        yield source
        if source.startswith("mirror+file:"):
            with suppress(OSError), open(urlsplit(source).path.rstrip("/")) as mirrors:
                yield from re.findall(r"^http\S+", mirrors.read(), re.M)


def npm_urls():
    yield output("npm", "config", "get", "registry").strip()
    yield from re.findall(r'^@\S+:registry = "(.*)"', output("npm", "config", "list"), re.M)


def pip_urls():
    # pip prints no defaults. Its index links to files on a second host, and so do most mirrors.
    from pip._internal.models.index import PyPI
    yield f"https://{PyPI.file_storage_domain}"
    settings = re.findall(r"^[^=]*\.(index-url|extra-index-url|find-links)=(.*)",
                          output(sys.executable, "-m", "pip", "config", "list"), re.M)
    for _, value in settings:
        yield from ast.literal_eval(value).split()
    if "index-url" not in dict(settings):
        yield PyPI.simple_url


def mise_urls():
    with open("/etc/sandbox/mise-urls") as urls:
        return urls.read().split()


def hosts_of(text):
    url = urlsplit(text)
    if url.scheme not in PORTS or not url.hostname:
        return []
    host = f"[{url.hostname}]" if ":" in url.hostname else url.hostname
    # A plain-HTTP mirror may redirect to HTTPS.
    ports = {url.port} if url.port else {PORTS[url.scheme], PORTS["https"]}
    return [f"{host}:{port}" for port in ports]


if __name__ == "__main__":
    presets = {"@apt": apt_urls(), "@npm": npm_urls(), "@python": pip_urls(), "@mise": mise_urls()}
    print(*sorted({f"{host} {preset}" for preset, urls in presets.items() for url in urls
                   for host in hosts_of(url)}), sep="\n")
