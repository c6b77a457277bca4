"""The built-in attacks against closed forms, and against the faults that image libraries show on EEG."""

import numpy as np
import pytest
import torch
from pyautoattack.autopgd_base import APGDAttack
from pyautoattack.fab_pt import FABAttack_PT

import orbital_bench as ob
from benchmarks.peer import Boxed
from orbital_bench.extension import registry
from orbital_bench.plugins.attacks.apgd import APGDCE, APGDDLR, checkpoints
from orbital_bench.plugins.attacks.fab import FAB
from orbital_bench.robustness.confirmation import confirm
from orbital_bench.robustness.margins import worst_case
from orbital_bench.robustness.target import Target
from orbital_bench.robustness.threat import Threat
from tests.robustness.cases import (
    PAPER,
    Linear,
    Wrapped,
    assert_exact,
    assert_same,
    dual,
    half_breakable,
    median_radius,
    perceptron,
    trials,
)

SHORT = [{"name": name, "steps": 10} for name in PAPER]


@pytest.fixture
def proposals(monkeypatch):
    """Every batch of points that an attack proposes, with the clean trials."""
    seen, propose = [], Target.propose

    def spy(self, points, logits=None, where=None):
        seen.append((points.clone(), self.x.clone(), where))
        propose(self, points, logits, where)

    monkeypatch.setattr(Target, "propose", spy)
    return seen


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("classes", [2, 3, 4, 8])
def test_a_linear_model_loses_exactly_its_breakable_trials(classes, norm):
    net, x, y, radii, eps = half_breakable(classes, norm)
    attacks = [{"name": "pgd", "restarts": 2}, "apgd-ce", "apgd-dlr", "fab", "margin"]
    result = ob.evaluate(net, x, y, eps=eps, norm=norm, attacks=attacks, certify=False)
    assert np.array_equal(result.clean, radii > 0)
    assert_exact(result.union, radii, eps)
    for name in result.survived if classes == 2 else ("fab", "margin"):
        assert_exact(result.survived[name], radii, eps)
    assert result.certified is None
    assert not result.flags and result.reliable


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("unit", [1e-6, 1e4])
def test_the_unit_of_the_signal_changes_nothing(unit, norm):
    net, x, y, radii, eps = half_breakable(2, norm)
    scaled = Wrapped(net, before=lambda x: x / unit)
    result = ob.evaluate(scaled, x * unit, y, eps=eps * unit, norm=norm, attacks=SHORT)
    for survived in result.survived.values():
        assert np.all(survived[radii > 1.01 * eps]) and not np.any(survived[radii < 0.9 * eps])
    assert_exact(result.union, radii, eps)
    assert not result.flags


def test_large_logits_do_not_stall_cross_entropy():
    net, x, y, radii, eps = half_breakable(2)
    result = ob.evaluate(Wrapped(net, after=lambda logits: 1e4 * logits), x, y, eps=eps, attacks=SHORT)
    assert_exact(result.survived["pgd"], radii, eps)
    assert_exact(result.survived["apgd-ce"], radii, eps)


@pytest.mark.parametrize("count", [1, 4, 22])
def test_signed_trials_keep_their_shape_their_sign_and_the_radius(count, proposals):
    net = Linear(4, 22, 1125)
    x, y = trials(net, count, wrong=0)
    attacks = [{"name": name, "steps": 2} for name in (*PAPER, "margin", "transfer")]
    attacks[0]["restarts"] = 1
    attacks += [{"name": "square", "queries": 3}, {"name": "noise", "draws": 1}]
    ob.evaluate(net, x, y, eps=0.005, attacks=attacks, sources={"Full": net})
    assert len(proposals) > len(attacks)
    for points, clean, where in proposals:
        assert points.shape[1:] == (22, 1125)
        if where is not None:
            points, clean = points[where], clean[where]
        assert ((points - clean).abs() <= 0.005 + 1e-6).all()
        assert (points[clean < -0.00501] < 0).all()


def test_two_classes_name_the_substitute_for_dlr():
    two, three = (ob.evaluate(Linear(n), *trials(Linear(n)), attacks=SHORT[2]) for n in (2, 3))
    assert "logit margin" in two.notes[0]
    assert three.notes == ()


@pytest.mark.parametrize(
    ("attack", "passes"),
    [("pgd", 1000), ({"name": "pgd", "steps": 20, "restarts": 1}, 20), ("apgd-ce", 101), ("fab", 200)],
)
def test_an_unbreakable_model_meets_the_budget_that_the_result_states(attack, passes):
    rows = []

    def counted(x):
        if x.requires_grad:
            x.register_hook(lambda gradient: rows.append(len(gradient)))
        return x

    net = Wrapped(Linear(3), counted, lambda logits: logits + torch.tensor([100, 0, 0]))
    x, y = trials(net, 4, (4, 48), wrong=0)
    attack = registry.create(ob.Attack, attack)
    result = confirm(net, x, y, Threat(), [attack], probe=False, certify=False)
    assert result.union.all()
    assert sum(count for count in rows if count != 3) == 4 * passes  # Tracing checks a batch of three.
    assert result.attacks == {attack.name: attack.spec()}


def test_a_trial_is_broken_if_any_iterate_breaks_it():
    # Wrong only in a thin shell, which PGD's steps cross on their way out.
    def shell(x):
        depth = x.mean((1, 2))
        return torch.stack([1 - 0.01 * depth, 2.0 * ((depth - 0.45).abs() < 0.12)], 1)

    x, y = torch.zeros(1, 4, 500), torch.zeros(1, dtype=torch.long)
    attack = {"name": "pgd", "steps": 20, "restarts": 1}
    assert not ob.evaluate(Wrapped(shell), x, y, eps=1, attacks=attack).survived["pgd"].any()


def test_an_outcome_depends_on_the_seed_and_not_on_the_other_trials():
    net = perceptron()
    x, y = trials(net, 200, (3, 16))
    attacks = [{"name": name, "steps": 1, "restarts": 2} for name in PAPER] + [
        {"name": "square", "queries": 9}
    ]
    attacks = [registry.create(ob.Attack, attack) for attack in attacks]
    whole, other = (confirm(net, x, y, Threat(eps=0.1), attacks, seed=seed, probe=False) for seed in (0, 1))
    rows = np.random.default_rng(0).permutation(200)[:120]
    part = confirm(net, x[rows], y[rows], Threat(eps=0.1), attacks, probe=False)
    for name, survived in whole.survived.items():
        assert np.array_equal(part.survived[name], survived[rows])
    assert not np.array_equal(whole.survived["pgd"], other.survived["pgd"])
    with pytest.raises(AssertionError):
        assert_same(whole, other)


def test_dropping_rows_keeps_the_attacks_state_with_its_trials():
    class Halving(ob.Attack):
        name = "halving"

        def run(self, target):
            x, y = target.x.clone(), target.y.clone()
            for share in 0.25, 0.5, 1:
                gradient = target.gradient(x).gradient
                target.propose(target.ball.ascend_(x.clone(), gradient, share * target.ball.eps))
                x, y = target.drop(x, y)
                assert torch.equal(x, target.x) and torch.equal(y, target.y)
                sizes.append(len(target))

    sizes = []
    net, x, y, radii, eps = half_breakable(2)
    assert_exact(ob.evaluate(net, x, y, eps, attacks=Halving()).survived["halving"], radii, eps)
    assert sizes[0] > sizes[1] > sizes[2]


def test_apgd_reviews_its_step_where_the_original_does():
    assert list(checkpoints(100)) == [22, 41, 57, 70, 80, 87, 93, 99]


@pytest.mark.filterwarnings("ignore:there are .* points with zero gradient")
@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("attack", [APGDCE(steps=30), APGDDLR(steps=30), FAB(steps=10)], ids=lambda a: a.name)
def test_iterates_follow_autoattack(attack, norm, proposals, monkeypatch):
    net = perceptron()
    x, y = trials(net, 24, (3, 16), wrong=0)
    eps = {"linf": 0.01, "l2": 0.5}[norm] if attack.name != "fab" else 1e-6
    # Nothing is dropped, and the box is too wide for FAB to meet.
    monkeypatch.setattr(Target, "drop", lambda self, *state: state)
    box, theirs = Boxed(net, torch.tensor([-8.0, 8.0]), 0), []
    box.register_forward_pre_hook(lambda _, images: theirs.append(box.signals(images[0].detach())))
    shared = {"n_iter": attack.steps, "norm": norm.capitalize(), "eps": eps / 16}
    if attack.name == "fab":
        confirm(net, x, y, Threat(norm=norm, eps=eps), [attack], probe=False, certify=False)
        FABAttack_PT(box, **shared).attack_single_run(box.images(x), y)
    else:
        confirm(net, x, y, Threat(norm=norm, eps=5 * eps), [attack], probe=False, certify=False)
        original = APGDAttack(box, loss=attack.name[5:], **shared | {"eps": 5 * eps / 16})
        original.init_hyperparam(box.images(x))
        original.attack_single_run(box.images(x), y, x_init=box.images(proposals[0][0]))
    ours = proposals[-2 if attack.name == "fab" else -1][0]
    apart = (ours - theirs[-1]).flatten(1).norm(dim=1) / (ours - x).flatten(1).norm(dim=1)
    # Rounding can tip a comparison of two losses, and from there a trial goes its own way.
    assert apart.median() < 0.01


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_worst_case_margins_are_exact_on_a_linear_model_also_past_the_break(norm):
    net = Linear(4)
    x, y = trials(net)
    inputs, margins, _ = worst_case(net, x, y, Threat(norm=norm, eps=0.05), seed=0)
    with torch.no_grad():
        gaps = (
            net(x).gather(1, y[:, None]) - net(x) - 0.05 * dual(norm)(net.weight[None] - net.weight[y, None])
        )
    assert torch.allclose(margins, gaps.scatter(1, y[:, None], torch.inf).amin(1), atol=1e-4)
    assert (inputs.double() - x).flatten(1).norm(torch.inf if norm == "linf" else 2, dim=1).max() <= 0.05


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_square_beats_noise_and_gradients_beat_both(norm):
    net = Linear(2)
    x, y = trials(net)
    eps = 2 * median_radius(net.radii(x, y, dual(norm)))
    result = ob.evaluate(
        net, x, y, eps, norm=norm, attacks=["fab", {"name": "square", "queries": 300}, "noise"]
    )
    fab, square, noise = (survived.sum() for survived in result.survived.values())
    assert fab <= square < noise - 10 < result.clean.sum() - 10
    assert not result.flags


def test_transfer_follows_the_source_and_not_the_target():
    net, x, y, radii, eps = half_breakable(2)
    attacks = [{"name": "transfer", "source": name} for name in ("twin", "stranger")]
    result = ob.evaluate(
        net, x, y, eps, attacks=attacks, sources={"twin": net, "stranger": Linear(2, seed=5)}
    )
    assert_exact(result.survived["transfer-twin"], radii, eps)
    assert result.survived["transfer-stranger"].sum() > result.survived["transfer-twin"].sum() + 10
    with pytest.raises(ob.InputError, match="sources="):
        ob.evaluate(net, x, y, attacks="transfer")
