"""The real pnpm and Yarn leave nothing of theirs in a repository. They run with no network."""
import json
import os

import pytest

from support.places import provided

pytestmark = pytest.mark.once

TOOLCHAINS = "/workspace/home/.cache/toolchains"
PROGRAMS = {"pnpm-old": "pnpm-old/bin/pnpm.cjs", "pnpm": "pnpm/bin/pnpm.mjs",
            "yarn": "yarn/bin/yarn.js"}


@pytest.mark.parametrize("name", PROGRAMS)
def test_an_install_leaves_only_its_lockfile_and_a_global_one_works(world, name):
    if os.geteuid() == 0:  # for root, Yarn 1 links its global commands into /usr/local/bin
        world.become(1234, 1234)
    world.env.update(SANDBOX_NETWORK="none",
                     SANDBOX_MOUNT_CLIS=f"bind {provided('SANDBOX_TEST_CLIS')} /opt/clis ro")
    world.write("tool/package.json",
                json.dumps({"name": "tool", "version": "1.0.0", "bin": "a.js"}))
    world.write("tool/a.js", "#!/usr/bin/env node\nconsole.log('the tool runs')\n")
    world.write("app/package.json",
                json.dumps({"dependencies": {"tool": "file:../tool-1.0.0.tgz"}}))
    world.write("app/.gitignore", "node_modules\n")
    program = f"node /opt/clis/node_modules/{PROGRAMS[name]}"
    add_global = "global add" if name == "yarn" else "add -g"
    world.sh(f"""npm pack ./tool; cd app; git init -q; git add .; git commit -qm First
        {program} install --offline; {program} {add_global} --offline $PWD/../tool-1.0.0.tgz""")
    world.run("down")

    assert world.sh("git -C app status --short") in ("?? pnpm-lock.yaml", "?? yarn.lock")
    assert not list(world.workspace.rglob(".pnpm-store"))
    assert world.sh("tool; bash -lc tool").splitlines() == ["the tool runs"] * 2
    if name != "yarn":
        assert world.sh(f"cd app; {program} store path").startswith(f"{TOOLCHAINS}/pnpm/store/")
