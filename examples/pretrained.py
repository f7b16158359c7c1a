"""Finding a pretrained model's files, in a folder or on Hugging Face."""

from pathlib import Path


def fetch(source, name):
    """The file `name` of `source`, which is a folder or the name of a repository."""
    if Path(source).is_dir():
        if not (path := Path(source) / name).is_file():
            raise FileNotFoundError(f"the folder {source} has no {name}")
        return str(path)
    from huggingface_hub import hf_hub_download

    return hf_hub_download(source, name)
