"""Texts and pictures as the vectors of pretrained models, which are loaded only for new ones."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastmocu._extras import require
from fastmocu._features.vector_cache import cached, digest
from fastmocu._progress import Progress
from fastmocu._types import Floats

SENTENCE_MODEL, PICTURE_MODEL = "sentence-transformers/all-MiniLM-L6-v2", "facebook/dinov2-small"
_LEAST_READ = 0.05
_WHOLE_ALONE = re.compile(r"[\0-\x7f\u4e00-\u9fff\W\d]")  # other letters are only parts of words
_SIDE = 512  # pixels. No model reads more of a picture's shorter side by default
_MOST_TOKENS = 2048  # in one part. A model that takes more needs memory for their square
_SPECIAL_TOKENS = 4  # room for those that a model puts around a text


class Pretrained(NamedTuple):
    """The models' names on the Hugging Face hub, or their folders."""

    texts: str = SENTENCE_MODEL
    pictures: str = PICTURE_MODEL


def reads_pictures(name: str) -> bool:
    """Say whether a model is one for pictures, which come with their own preprocessing."""
    settings = "preprocessor_config.json"
    if Path(name).is_dir():
        return Path(name, settings).exists()
    hub = require("huggingface_hub", "embed")
    with contextlib.suppress(Exception):  # loading it as a sentence model will name any other cause
        known = hub.try_to_load_from_cache(name, settings) or hub.hf_hub_download(name, settings)
        return isinstance(known, str)
    return False


def text_vectors(model: str, texts: Sequence[str]) -> Floats:
    """Embed whole texts. A vector's squared length is the share that the model could read."""
    return cached(model, texts, digest, functools.partial(_embed_texts, model), 128)


def _embed_texts(name: str, texts: list[str]) -> Floats:
    """A model reads a few hundred words at most, so a longer text is the mean of its parts."""
    model, tokenizer, unknown = _sentence_model(name)
    room = max(min(model.max_seq_length or _MOST_TOKENS, _MOST_TOKENS) - _SPECIAL_TOKENS, 1)
    parts: list[str] = []
    firsts, read = [], np.ones(len(texts))
    texts = [text.encode(errors="replace").decode() for text in texts]
    for i, tokens in enumerate(tokenizer.encode_batch(texts, add_special_tokens=False)):
        text, spans = texts[i], tokens.offsets
        count = max(1, -(-len(spans) // room))
        cuts = [0, *(spans[len(spans) * k // count][0] for k in range(1, count)), len(text)]
        firsts.append(len(parts))
        parts += [text[start:end] for start, end in itertools.pairwise(cuts)]
        if not text.isascii():
            read[i] = _share_read(
                text, [s for s, n in zip(spans, tokens.ids, strict=True) if n != unknown]
            )
    vectors = np.asarray(model.encode(parts, show_progress_bar=False, normalize_embeddings=True))
    means = np.add.reduceat(vectors, firsts)
    return means * (np.sqrt(read) / np.maximum(np.linalg.norm(means, axis=1), 1e-9))[:, None]


def _share_read(text: str, spans: list[tuple[int, int]]) -> float:
    """Judge how much of a text a model reads, by the spans of the tokens that it knows.

    One that has to spell a word out letter by letter does not know its language.
    """
    is_read = np.zeros(len(text), bool)
    for start, end in spans:
        is_read[start:end] |= end - start > 1 or bool(_WHOLE_ALONE.match(text, start))
    letters = is_read[[letter.isalpha() for letter in text]]
    return max(float(letters.mean()) ** 2, _LEAST_READ) if len(letters) else 1.0


@functools.lru_cache(1)
def _sentence_model(name: str) -> tuple[Any, Any, int | None]:
    """Return the model, a tokenizer that cuts nothing off, and its number for an unknown token."""
    library = require("sentence_transformers", "embed")
    with _loading("sentence", name):
        model = library.SentenceTransformer(name)
        if model.tokenizer is None:
            raise ValueError("it reads no text. One for pictures needs a column that names them")
        own = getattr(model.tokenizer, "backend_tokenizer", model.tokenizer)
        tokenizer = own.from_str(own.to_str())
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return model, tokenizer, getattr(model.tokenizer, "unk_token_id", None)


def picture_vectors(model: str, files: Sequence[str]) -> Floats:
    """Embed picture files. One that cannot be read gets zeros, and "" stands for a blank one."""
    return cached(model, files, _contents, functools.partial(_embed_pictures, model), 16)


def _contents(file: str) -> bytes:
    try:
        return digest(Path(file).read_bytes() if Path(file).is_file() else f"no file {bool(file)}")
    except (OSError, ValueError):
        return digest("unreadable")


def _embed_pictures(name: str, files: list[str]) -> Floats:
    torch, (processor, model) = require("torch", "embed"), _picture_model(name)
    blank = require("PIL.Image", "embed").new("RGB", (64, 64), "grey")
    found = [opened_picture(file, _SIDE) if file else blank for file in files]
    pixels = processor(images=[picture or blank for picture in found], return_tensors="pt")
    with torch.inference_mode():
        if hasattr(model, "get_image_features"):  # it has a half for texts too
            out = model.get_image_features(**pixels)
        else:
            out = model(**pixels)
    if not torch.is_tensor(out):
        tokens = out.last_hidden_state  # a transformer's first token stands for the whole picture
        out = tokens[:, 0] if tokens.ndim == 3 else tokens.mean(dim=(2, 3))
    return out.float().numpy() * np.array([[picture is not None] for picture in found])


def opened_picture(file: str, side: int) -> Any:
    """Read a picture upright, in colour and on white, or return None if that cannot be done.

    A large one may come back smaller, but with at least `side` pixels each way.
    """
    images, turning = require("PIL.Image", "embed"), require("PIL.ImageOps", "embed")
    try:
        if not Path(file).is_file():
            return None
        with images.open(file) as stored:
            stored.draft("RGB", (side, side))
            picture = turning.exif_transpose(stored)
    except (OSError, ValueError, SyntaxError, images.DecompressionBombError):
        return None
    if picture.mode[0] in "IF":  # with over eight bits, the conversion would cut off all but black
        values = np.nan_to_num(np.asarray(picture, float))
        picture = images.fromarray(
            (255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8)
        )
    white = images.new("RGBA", picture.size, "white")
    return images.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


@functools.lru_cache(1)
def _picture_model(name: str) -> tuple[Any, Any]:
    library = require("transformers", "embed")
    with _loading("picture", name):
        options = {"trust_remote_code": False}
        processor = library.AutoImageProcessor.from_pretrained(name, **options)
        return processor, library.AutoModel.from_pretrained(name, **options).eval()


@contextlib.contextmanager
def _loading(kind: str, name: str) -> Iterator[None]:
    with Progress(None) as progress:
        progress.start(f"loading the {kind} model", 1)
        try:
            yield
        except Exception as error:  # the hub, its client and each kind of model raise their own
            cause = str(error).strip().partition("\n")[0]
            raise ValueError(f"cannot load the {kind} model {name!r}: {cause}") from error
