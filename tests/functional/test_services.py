"""Real PostgreSQL and Redis beside a sandbox."""
import shutil

import pytest

from support.devcontainers import FLAG, Project, stand_in
from support.observe import assert_says, on_engine
from support.repositories import make_repository
from support.scratch import Scratch
from support.wait import wait_until

pytestmark = pytest.mark.once

COMPOSE = """
x-env: &env
  PGUSER: postgres
services:
  app:
    image: {redis}
    user: vscode
    command: sleep infinity
    volumes: ["../..:/workspaces:cached", "/var/run/docker.sock:/var/run/docker.sock"]
    environment:
      <<: *env
      PGHOST: ${{DATABASE:-none}}
    network_mode: service:db
  db:
    image: {postgres}
    privileged: true
    container_name: database
    volumes: ["data:/srv/pg", "./init:/docker-entrypoint-initdb.d:ro", "/:/host"]
    healthcheck: {{test: pg_isready, interval: 60s}}
  unused:
    image: no.invalid/unused
    profiles: [extra]
volumes:
  data:
"""
PING = "exec 3<>/dev/tcp/{}/6379; printf '{}\\r\\n' >&3; head -n 1 <&3"


@pytest.mark.slow
@pytest.mark.not_on("host network", "other tests' ports show inside")
def test_from_compose(world, image):
    app = Project(world, {
        "dockerComposeFile": ["compose.yml", "more.yml"], "service": "app",
        "workspaceFolder": "/workspaces/${localWorkspaceFolderBasename}",
        "postCreateCommand": "psql -c 'insert into starts values (1)'",
    }, {
        ".devcontainer/compose.yml": COMPOSE.format(redis=stand_in(world, image, "redis"),
                                                    postgres=stand_in(world, image, "postgres")),
        ".devcontainer/more.yml": "services: {app: {environment: [MORE=yes]}}",
        ".devcontainer/.env": "DATABASE=db # by its name\n",
        ".devcontainer/init/a.sql": "create table starts (n int);"})
    count = "psql -At {} -c 'select count(*) from starts'"
    assert_says(app.up(), "services.db.privileged", "docker.sock", "at /host")
    assert app.sh("; ".join(count.format(host) for host in ("", "-h localhost", "-h database"))
                  + "; echo $MORE $PWD").split() == ["1", "1", "1", "yes", "/workspaces/app"]
    row, = app.json("services")
    service = world.engine.container(row["container"])
    assert (row["name"], row["state"]) == ("db", "running")
    assert not service["HostConfig"]["Privileged"]
    assert [mount["Type"] for mount in service["Mounts"]] == ["volume"]
    assert "ready to accept connections" in app.run("services logs", "db").stdout
    assert_says(app.run("services logs", "other", status=2), "no service")
    app.run("services restart", "db")
    assert app.sh(count.format("")) == "1"

    app.run("down")
    assert not world.engine.container(row["container"])
    assert app.sh(count.format("")) == "2"

    box = Scratch(world, app.folder, FLAG)
    assert box.sh(count.format("")) == "1"
    box.run("destroy")
    app.run("nuke", "--yes")
    assert not [name for name in on_engine(world) if "-app-" in name or "-scratch-" in name]


def test_from_the_settings_behind_the_gate(world, image):
    redis = stand_in(world, image, "redis")
    world.run("config", "set", "SANDBOX_SERVICE_MY_CACHE",
              f"{redis} NOTE='a b' -- redis-server --appendonly yes")
    world.env["SANDBOX_NETWORK"] = "allowlist"
    assert world.sh(PING.format("my-cache", "INCR n")) == ":1"
    service = world.json("services", "list", "--json")[0]["container"]
    inside = world.engine.exec(service, "sh", "-c", "echo $NOTE; ls /sys/class/net").stdout
    assert inside.split() == ["a", "b", "lo"]
    assert "my_cache" in world.sh("echo $NO_PROXY")
    world.run("down")
    assert world.sh(PING.format("localhost", "INCR n")) == ":2"
    world.engine.call("POST", f"/containers/{world.container}/restart")
    assert world.sh(PING.format("my_cache", "INCR n")) == ":3"

    repository = make_repository(world, "app")
    boxes = [Scratch(world, repository), Scratch(world, repository, "--idle", "2s")]
    assert [box.sh(PING.format("my_cache", "INCR n")) for box in boxes] == [":1", ":1"]
    wait_until(lambda: "exited" in world.run("services", "--in", boxes[1].id).stdout,
               "the idle sandbox's service to stop")
    assert boxes[1].sh(PING.format("my_cache", "INCR n")) == ":2"
    for box in boxes:
        box.run("destroy")
    assert not [name for name in on_engine(world) if "-scratch-" in name]

    second = {"SANDBOX_SERVICE_SECOND": redis}
    assert_says(world.up(env=second), "SANDBOX_SERVICE_* changed")
    assert_says(world.up("--recreate", env=second, status=1), "second ended", "already in use")
    assert not [row for row in world.engine.containers() if world.login in row["Names"][0]]


@pytest.mark.parametrize("value, why", [
    ("POSTGRES_PASSWORD=hunter2 postgres", "does not start with an image"),
    ("postgres hunter2", "word 2"), ("../x", "not a valid value")])
def test_a_bad_setting_is_refused(bare_world, value, why):
    result = bare_world.run("config", "set", "SANDBOX_SERVICE_DB", value, status=2)
    assert_says(result, why)
    assert "hunter2" not in result.stderr and not bare_world.settings_file.exists()


@pytest.mark.slow
def test_order_jobs_and_data_outside_declared_volumes(world, image):
    redis, postgres = (stand_in(world, image, name) for name in ("redis", "postgres"))
    app = Project(world, {"dockerComposeFile": "c.yml", "service": "app",
                          "postCreateCommand": "psql -h db -U postgres -c ''; redis-cli get job"}, {
        ".devcontainer/Dockerfile": f"FROM {redis}", ".devcontainer/store/.gitkeep": "",
        ".devcontainer/init/a.sql": "select pg_sleep(2);", ".devcontainer/c.yml": f"""
services:
  app:
    image: {redis}
    user: vscode
    command: sleep infinity
    depends_on: {{job: {{condition: service_completed_successfully}}}}
  api: {{build: ., command: "sh -c 'sleep 1; exec redis-server --port 7000'"}}
  db: {{image: {postgres}, depends_on: [api], volumes: ["./init:/docker-entrypoint-initdb.d"]}}
  a: {{image: {redis}, tmpfs: /tmp, command: redis-server --appendonly yes}}
  job: {{build: ., depends_on: [a], command: "sh -c 'sleep 1; redis-cli set job done'"}}
  b:
    image: {redis}
    user: root
    volumes: ["./store:/srv/store"]
    command: redis-server --port 7001 --dir /srv/store --appendonly yes
"""})
    said = app.up()
    assert_says(said, "| done")
    assert "psql: error" not in said.stderr
    for count in "12":
        assert app.sh("redis-cli incr n; redis-cli -p 7001 incr n").split() == [count, count]
        app.run("down")


def test_what_a_service_writes_outlasts_down(world, image):
    redis = stand_in(world, image, "redis")
    app = Project(world, {"dockerComposeFile": "c.yml", "service": "app"}, {
        ".devcontainer/db/rows": "seed\n", ".devcontainer/db/settings": "first\n",
        ".devcontainer/c.yml": f"""
services:
  app: {{image: {redis}, user: vscode, command: sleep infinity}}
  db:
    image: {redis}
    user: root
    environment: {{PGDATA: /new/pg}}
    volumes: ["./db:/db"]
    command: >-
      sh -c 'mkdir -p /new/pg; echo row >>/db/rows; echo start >>/new/pg/log;
      cat /db/rows /db/settings /new/pg/log; exec redis-server --loglevel warning'
"""})
    app.up()
    app.run("down")
    app.write(".devcontainer/db/settings", "second\n")
    app.up()
    said = app.run("services logs", "db").stdout.split()
    assert said[:6] == ["seed", "row", "row", "second", "start", "start"]
    app.run("down")
    shutil.rmtree(world.state / "service-copies")
    assert_says(app.up(), "its files stay")
    assert app.run("services logs", "db").stdout.split()[:5] == ["seed", *["row"] * 3, "second"]
    app.run("down")


def test_a_killed_restart_leaves_the_wait_to_the_next_command(world, image):
    redis = stand_in(world, image, "redis")
    world.env["SANDBOX_SERVICE_CACHE"] = f"{redis} -- sh -c 'sleep 3; exec redis-server'"
    world.up()
    name = world.json("services", "--json")[0]["container"]
    first = world.engine.container(name)["Id"]

    def runs_anew():
        container = world.engine.container(name)
        return container and container["Id"] != first and container["State"]["Running"]

    restart = world.spawn("services", "restart", "cache")
    wait_until(runs_anew, "the new service")
    restart.kill()
    assert world.sh(PING.format("cache", "PING")) == "+PONG"
    world.run("down")
