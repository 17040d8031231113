import json

import pytest

# 8,030,261,248 parameters
DENSE = {
    **{"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32, "vocab_size": 128256},
    **{"num_attention_heads": 32, "num_key_value_heads": 8, "tie_word_embeddings": False, "torch_dtype": "bfloat16"},
}


@pytest.fixture
def model(project):
    """Writes a model's folder. Its files are sparse, with sizes in MiB."""

    def write(files=None, config=DENSE, **keys):
        folder = project.write("my model/config.json", json.dumps(config | keys)).parent
        for name, mib in (files or {}).items():
            with project.write(f"my model/{name}", "").open("r+b") as file:
                file.truncate(mib * 2**20)
        return folder

    return write


@pytest.fixture
def size(project):
    return lambda *arguments: project.cli("size", *arguments, "--json").json
