"""`from_dropout` gives every row the same masks, and leaves the module as it was."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastmocu as fm

pytestmark = pytest.mark.slow


@pytest.fixture
def torch():
    library = pytest.importorskip("torch")
    library.manual_seed(0)
    return library


def networks(torch):
    nn = torch.nn

    class Sequences(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.head = nn.TransformerEncoderLayer(4, 2, 8, 0.3), nn.Linear(4, 3)

        def forward(self, x):
            steps = self.layer(x.reshape(-1, 4, 4).transpose(0, 1)).mean(0)
            return self.head(nn.functional.dropout(steps, 0.2, self.training))

    def after(*layers, width=16):
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(width, 3))

    pictures = nn.Unflatten(1, (4, 2, 2))
    return [
        after(nn.Linear(16, 16), nn.BatchNorm1d(16), nn.Dropout(0.5)),
        after(nn.Dropout(0.5, inplace=True)),
        after(nn.AlphaDropout(0.3)),
        after(pictures, nn.Dropout2d(0.5)),
        after(pictures, nn.Dropout(0.5)),
        Sequences(),
    ]


@pytest.mark.parametrize("kind", range(6))
def test_a_sample_is_one_function_in_any_batch(torch, kind):
    module, X = networks(torch)[kind], torch.randn(5, 16).repeat(3, 1)
    before = [X.clone(), torch.get_rng_state(), *(v.clone() for v in module.state_dict().values())]
    probs = fm.interop.torch.from_dropout(module, X, 8, seed=0)
    assert all(map(torch.equal, before, [X, torch.get_rng_state(), *module.state_dict().values()]))
    assert probs.shape == (15, 8, 3) and all(part.training for part in module.modules())
    assert_allclose(probs[:5], probs[10:], atol=1e-6)
    assert probs.std(axis=1).min() > 1e-4
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(X, X[:, 0]), 4)
    assert_allclose(fm.interop.torch.from_dropout(module, loader, 8, seed=0), probs, atol=1e-6)


def test_the_samples_are_those_of_dropout_itself(torch):
    module, X = networks(torch)[1], torch.randn(1, 16)
    ours = fm.interop.torch.from_dropout(module, X.double().numpy(), 1500, seed=0)[0]
    theirs = module(X.repeat(20_000, 1)).softmax(1).detach().numpy()
    assert_allclose([ours.mean(0), ours.std(0)], [theirs.mean(0), theirs.std(0)], atol=0.015)


@pytest.mark.parametrize("width", [1, 3])
def test_probabilities_are_not_taken_for_logits(torch, width):
    nn, X = torch.nn, torch.randn(6, 4)
    plain = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid(), nn.Dropout(), nn.Linear(4, width))
    expected = fm.interop.torch.from_dropout(plain, X, seed=1)
    for last in [nn.Sigmoid()] if width == 1 else [nn.Softmax(1), nn.LogSoftmax(1)]:
        found = fm.interop.torch.from_dropout(nn.Sequential(plain, last), X, seed=1)
        assert_allclose(found, expected, atol=1e-6)
    assert np.allclose(expected.sum(axis=2), 1)


def test_bad_input_is_named_and_changes_nothing(torch):
    module, X = networks(torch)[0], torch.randn(6, 16)
    module[1].eval()
    for given in (
        X[:0],
        *(torch.utils.data.DataLoader(X, 4, **{o: True}) for o in ("shuffle", "drop_last")),
    ):
        with pytest.raises(ValueError, match=r"no rows|shuffles or drops"):
            fm.interop.torch.from_dropout(module, given)
    assert module.training and not module[1].training
    with pytest.raises(ValueError, match="no dropout"):
        fm.interop.torch.from_dropout(torch.nn.Linear(16, 3), X)
