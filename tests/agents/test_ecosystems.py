"""The real client of each ecosystem behind the gate, with no set-up and the default allowlist.

The clients come from the usual mirrors, and the hosts that they then ask are a mock.
"""
import json

import pytest

from support.site import start_origin

pytestmark = pytest.mark.once

NPM = "registry.yarnpkg.com"
HOSTS = [NPM, "repo.yarnpkg.com", "pypi.org", "files.pythonhosted.org", "proxy.golang.org",
         "index.crates.io", "static.crates.io", "repo.maven.apache.org", "rubygems.org",
         "index.rubygems.org", "nodejs.org"]
PUBLISH = r"""
put() { mkdir -p "/srv/files/${1%/*}"; cat >"/srv/files/$1"; }
sum() { sha256sum "/srv/files/$1" | cut -d' ' -f1; }
cd /tmp
mkdir package; echo '{"name":"a","version":"1.0.0"}' >package/package.json
tar -cz package | put $NPM/a.tgz
echo '{"name":"a","dist-tags":{"latest":"1.0.0"},"time":{"1.0.0":"2020-01-01T00:00:00Z"},"versions":
  {"1.0.0":{"name":"a","version":"1.0.0","dist":{"tarball":"https://'$NPM'/a.tgz",
  "shasum":"'$(sha1sum /srv/files/$NPM/a.tgz | cut -d' ' -f1)'"}}}}' | put $NPM/a/index.html
put $NPM/a/-/a-1.0.0.tgz </srv/files/$NPM/a.tgz
echo 'console.log("fetched")' | put repo.yarnpkg.com/4.0.0/packages/yarnpkg-cli/bin/yarn.js
printf '#!/bin/sh\necho fetched\n' | put nodejs.org/tool

mkdir a-1.dist-info; touch a.py a-1.dist-info/RECORD
printf 'Metadata-Version: 2.1\nName: a\nVersion: 1\n' >a-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >a-1.dist-info/WHEEL
zip -qrD a.whl a.py a-1.dist-info; put files.pythonhosted.org/a-1-py3-none-any.whl <a.whl
echo '<a href="https://files.pythonhosted.org/a-1-py3-none-any.whl">a-1-py3-none-any.whl</a>' |
  put pypi.org/simple/a/index.html

mkdir -p example.com/a@v1.0.0; echo 'module example.com/a' | tee example.com/a@v1.0.0/go.mod |
  put proxy.golang.org/example.com/a/@v/v1.0.0.mod
zip -qrD a.zip example.com; put proxy.golang.org/example.com/a/@v/v1.0.0.zip <a.zip
echo '{"Version":"v1.0.0"}' | put proxy.golang.org/example.com/a/@v/v1.0.0.info

mkdir -p a-1.0.0/src; touch a-1.0.0/src/lib.rs
printf '[package]\nname="a"\nversion="1.0.0"\n' >a-1.0.0/Cargo.toml
crate=static.crates.io/crates/a/1.0.0/download; tar -cz a-1.0.0 | put $crate
echo '{"dl":"https://static.crates.io/crates"}' | put index.crates.io/config.json
echo '{"name":"a","vers":"1.0.0","deps":[],"features":{},"cksum":"'$(sum $crate)'"}' |
  put index.crates.io/1/a

pom=repo.maven.apache.org/maven2/x/a/1/a-1.pom
echo '<project><modelVersion>4.0.0</modelVersion><groupId>x</groupId><artifactId>a</artifactId>
  <version>1</version><packaging>pom</packaging></project>' | put $pom
sha1sum /srv/files/$pom | cut -d' ' -f1 | put $pom.sha1
put ${pom%pom}jar <a.zip

for kind in '' latest_ prerelease_; do
  printf '\4\10[\0' | gzip | put rubygems.org/${kind}specs.4.8.gz
done
mkdir /srv/files/index.rubygems.org
"""
NEEDS_A = """echo '{"dependencies": {"a": "1"}%s}' >package.json; """
INSTALLED = "; test -e node_modules/a/package.json"
YARN_4 = ', "packageManager": "yarn@4.5.0"'
FETCH = f"""node -v; node -e '
    const show = text => console.log(/1.0.0/.test(text) ? "fetched" : text);
    fetch("https://{NPM}/a").then(reply => reply.text()).then(show).then(() =>
        require("https").get("https://{NPM}/a", reply => reply.on("data", show)))' 2>&1 |
    diff - <(echo fetched; echo fetched)"""
JAVA = """java -version; cat >A.java <<END
class A { public static void main(String[] a) throws Exception {
    var at = java.net.URI.create("https://repo.maven.apache.org/maven2/x/a/1/a-1.pom");
    at.toURL().openStream().close();
    System.out.println(java.net.http.HttpClient.newHttpClient().send(
        java.net.http.HttpRequest.newBuilder(at).build(),
        java.net.http.HttpResponse.BodyHandlers.discarding()).statusCode());
} }
END
test "$(java A.java 2>&1)" = 200"""
MAVEN = """echo '<project><modelVersion>4.0.0</modelVersion><artifactId>b</artifactId><parent>
    <groupId>x</groupId><artifactId>a</artifactId><version>1</version></parent></project>' >pom.xml
    test -z "$(mvn -q -B -Dmaven.repo.local=$PWD/m2 validate 2>&1 | tee /dev/stderr)" """
GRADLE = """touch settings.gradle; echo 'repositories { mavenCentral() }; configurations { a }
    dependencies { a "x:a:1@jar" }; println configurations.a.files' >build.gradle
    mise x conda:gradle -- gradle -q --no-daemon -g $PWD/home help | grep a-1.jar"""
# For each client: the versions that its folder names, and what it then does.
CLIENTS = {
    "npm": ("", NEEDS_A % "" + f"npm install --cache c --no-audit --registry https://{NPM}"
            + INSTALLED),
    "pnpm": ("", NEEDS_A % "" + f"pnpm install --store-dir s --cache-dir c --registry https://{NPM}"
             + INSTALLED),
    "yarn 1": ("", NEEDS_A % "" + f"yarn --cache-folder c --registry https://{NPM}" + INSTALLED),
    "yarn 4": ("", NEEDS_A % YARN_4 + "YARN_GLOBAL_FOLDER=$PWD/g YARN_NODE_LINKER=node-modules yarn"
               + INSTALLED),
    "corepack": ("", 'test "$(COREPACK_HOME=$PWD corepack yarn@4.0.0 2>&1 | tail -1)" = fetched'),
    **{f"node {version}": (f"node {version}", FETCH) for version in (18, 20, 22, 24)},
    "pip": ("", "pip install --no-cache-dir -t . -i https://pypi.org/simple a; test -e a.py"),
    "uv": ("uv latest", "uv pip install --no-cache --target . a; test -e a.py"),
    "mise": ("", "export MISE_DATA_DIR=$PWD/d MISE_CACHE_DIR=$PWD/c; "
                 "mise x 'http:tool[url=https://nodejs.org/tool]@1' -- tool | grep fetched"),
    "go": ("go 1.25",
           "GOMODCACHE=$PWD/m GONOSUMDB=example.com go mod download example.com/a@v1.0.0"),
    "cargo": ("rust latest", "export CARGO_HOME=$PWD/c; cargo init -q --name b --vcs none; "
                             "echo 'a = \"1\"' >>Cargo.toml; cargo fetch"),
    "gem": ("ruby latest", "gem sources --config-file $PWD/gemrc --update | grep updated"),
    "Debian's java": ("", JAVA),
    "Debian's maven": ("", MAVEN),
    "java": ("java 21", JAVA),
    "gradle": ("java 21", GRADLE),
}


def test_each_client_in_a_tunnel_and_where_the_gate_ends_tls(world, image):
    origin, address = start_origin(world, image, *HOSTS)
    made = world.engine.exec(origin, "env", f"NPM={NPM}", "bash", "-ec", PUBLISH)
    assert made.returncode == 0, made
    world.env.update(SANDBOX_NETWORK="allowlist", KEY="made-up-key-0123456789",
                     SANDBOX_HOSTS=" ".join(f"{host}:{address}" for host in HOSTS))
    world.sh("sudo apt-get -qq update; sudo apt-get -qqy install maven default-jdk-headless",
             timeout=600)
    failures = []
    for mask in "", " ".join(f"KEY@{host}" for host in HOSTS):
        world.env["SANDBOX_MASK"] = mask
        for number, (name, (versions, script)) in enumerate(CLIENTS.items()):
            folder = world.write(f"{number}-{len(mask)}/.tool-versions", versions).parent
            seen = len(world.run("net", "log").stdout.splitlines())
            result = world.run("exec", "--here", "bash", "-ec", script, cwd=folder, status=None,
                               timeout=600)
            lines = world.run("net", "log", "--json").stdout.splitlines()[seen:]
            asked = [line for line in map(json.loads, lines) if line["host"] in HOSTS]
            if result.returncode or {"path" in line for line in asked} != {bool(mask)}:
                failures.append(f"{name}, masked {bool(mask)}: {result.stdout[-800:]}"
                                f"{result.stderr[-800:]}{asked[:2]}{asked[-2:]}")
    assert not failures, "\n\n".join(failures)
    assert world.json("net", "pending", "--json")["hosts"] == []
