"""The image's Node, with no network. tests/agents has the real pnpm and Yarn."""
import pytest

pytestmark = pytest.mark.once

TOOLCHAINS = "/workspace/home/.cache/toolchains"
ADDON = """#include <node_api.h>
#include <uv.h>
#include <openssl/opensslv.h>
NAPI_MODULE_INIT() { napi_create_uint32(env, uv_version() >> 16, &exports); return exports; }
"""


def test_a_native_module_builds_from_the_images_headers(world):
    world.env["SANDBOX_NETWORK"] = "none"
    world.write("addon/package.json", '{"name": "addon", "version": "1.0.0"}')
    world.write("addon/binding.gyp", '{"targets": [{"target_name": "a", "sources": ["a.c"]}]}')
    world.write("addon/a.c", ADDON)
    result = world.run("exec", "-w", "addon", "npm", "install", "--offline", "--no-audit")
    assert "warn" not in result.stderr
    assert world.sh("node -p 'require(\"./addon/build/Release/a.node\")'") == "1"


def test_corepack_enable_needs_no_root_and_lasts(world):
    world.sh("corepack enable")
    world.run("down")
    for shell, name in (("-c", "pnpm"), ("-lc", "yarn")):
        said = world.run("exec", "-e", "COREPACK_ENABLE_NETWORK=0", "bash", shell, name, status=1)
        assert "Network access disabled" in said.stdout + said.stderr
    assert world.sh("npm prefix -g") == f"{TOOLCHAINS}/npm"


def test_pnpms_settings_gain_a_store_and_keep_the_users_own(world):
    config = world.write(world.sandbox_home / ".config/pnpm/rc", "save-exact=true")
    for _ in range(2):
        world.up("--recreate")
        assert config.read_text() == f"store-dir={TOOLCHAINS}/pnpm/store\nsave-exact=true"
    config.write_text("store-dir=/elsewhere\n")
    world.up("--recreate")
    assert config.read_text() == "store-dir=/elsewhere\n"
