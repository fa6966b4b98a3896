from functional.conftest import (engine, image, pytest_addoption, pytest_configure,  # noqa: F401
                                 pytest_generate_tests, world)
