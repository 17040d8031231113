pytest_plugins = ["tests.support.project", "tests.support.lab", "tests.support.serving"]
