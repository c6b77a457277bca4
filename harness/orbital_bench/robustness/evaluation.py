"""`orbital_bench.evaluate`: the robustness of any torch module, on the caller's own trials."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from pydantic import ValidationError
from torch import Tensor, nn

from orbital_bench.data.inputs import as_arrays, check_classes
from orbital_bench.data.look_ahead import LookAhead
from orbital_bench.data.preprocessing import Preprocessing
from orbital_bench.data.trials import Trials
from orbital_bench.decoder.axes import Axes, axes_of, taking_usual, without_single_axis
from orbital_bench.decoder.copying import frozen_copy
from orbital_bench.decoder.decoder import Decoder
from orbital_bench.decoder.recorded_inputs import recorded_trials
from orbital_bench.errors import InputError
from orbital_bench.extension import registry
from orbital_bench.options import first_fault
from orbital_bench.robustness.attack import Attack
from orbital_bench.robustness.confirmation import confirm
from orbital_bench.robustness.electrodes.signal import Electrodes
from orbital_bench.robustness.fault import EVERYDAY, Fault, distinct
from orbital_bench.robustness.fault_outcomes import FaultOutcomes
from orbital_bench.robustness.faults import under_faults
from orbital_bench.robustness.judge import outputs_of
from orbital_bench.robustness.leaning import SensitivitySummary
from orbital_bench.robustness.logits import Wrapped
from orbital_bench.robustness.outcomes import Outcomes
from orbital_bench.robustness.problem import Labelled
from orbital_bench.robustness.sensitivity import sensitivity as sensitivity_of
from orbital_bench.robustness.sensitivity import sensitivity_on
from orbital_bench.robustness.target import input_gradient
from orbital_bench.robustness.threat import Norm, Threat
from orbital_bench.robustness.torch_state import full_precision, seeded
from orbital_bench.seeds import seed_from

PAPER_ATTACKS = ("pgd", "apgd-ce", "apgd-dlr", "fab")
# How far rounding to float32 may move a trial, as a share of the radius.
ROUNDING_SHARE = 0.01

AttackSpec = str | Mapping[str, Any] | Attack


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Outcomes):
    """Outcomes, and what else was asked for."""

    look_ahead: LookAhead | None = None
    """How much later signal the front end reads. None for a network's ready inputs."""
    faults: FaultOutcomes | None = None
    sensitivity: SensitivitySummary | None = None


@torch.inference_mode(False)
def evaluate(
    net: nn.Module | Decoder,
    x: Any,
    y: Any = None,
    eps: float | str | None = None,
    *,
    norm: Norm | None = None,
    attacks: AttackSpec | Sequence[AttackSpec] | None = PAPER_ATTACKS,
    certify: bool = True,
    seed: int = 0,
    device: str | torch.device | None = None,
    threat: Threat | Mapping[str, Any] | None = None,
    training: tuple[Any, ...] | None = None,
    sources: Mapping[str, nn.Module] | None = None,
    time_first: bool | None = None,
    cues: Any = None,
    rate: float | None = None,
    channels: Sequence[str] | None = None,
    preprocessing: Preprocessing | Mapping[str, Any] | None = None,
    examples: bool = False,
    radii: bool = False,
    faults: bool | str | Sequence[str | Mapping[str, Any] | Fault] = False,
    sensitivity: bool = False,
) -> Evaluation:
    """Attack every trial that `net` gets right, and prove what can be proved.

    `x` is `(trials, channels, samples)`, or has the axes that the network takes. `time_first` says that
    samples come before channels, which an EEGNet or a ShallowConvNet shows by itself. `y` holds class
    indices. A bare `eps` is in the unit of the network's inputs; the default, 0.005, is for standardised
    ones. It and `norm` override those of `threat`. `attacks` are names, mappings of `name` and options, or
    instances. A universal threat is fitted on `training`, and `sources` holds the networks that transfer
    attacks start from. The work runs on a copy of `net`, on `device` or else where `net` is.

    Given a decoder, or a network and its `preprocessing` and `rate`, `x` and `cues` are a recorded signal in
    microvolts, as for `Decoder.predict`. Then `eps` may be a voltage at the electrodes, such as "0.1uV".
    """
    chosen, given_radius = _threat(threat, eps, norm)
    instances = _attacks(attacks)
    if not isinstance(seed, int | np.integer):
        raise InputError(f"seed: expected a whole number, not {seed!r}")
    if not isinstance(sources, Mapping | None):
        raise InputError("sources: give each network a name, as in `sources={'Full': net}`")
    read = partial(recorded_trials, net, rate=rate, channels=channels, preprocessing=preprocessing)
    if recorded := read(x, y, cues, test=True):
        x, y, time_first = recorded.x, recorded.y, False
        chosen = chosen.bound_to(recorded.layout)
    elif rate and chosen.band and not chosen.rate:
        chosen = chosen.model_copy(update={"rate": rate})
    if (everyday := _faults(faults)) and not recorded:
        raise InputError(
            "faults are applied at the electrodes, but these are a network's inputs, with no front end; "
            "give the recordings and their preprocessing"
        )
    if sensitivity and not (recorded or rate):
        raise InputError("sensitivity: frequencies need the sampling rate; give `rate`, in Hz")
    unequal = net.trained_on_unequal if isinstance(net, Decoder) else None
    mixing = net.front_end.mixing if isinstance(net, Decoder) and net.front_end else None
    net = _copy(net.net if isinstance(net, Decoder) else net, "net")
    like = _placement(net, device)

    def electrodes_of(trials: Trials | None) -> Electrodes | None:
        return Electrodes.of(trials, like.device) if trials and chosen.at_electrodes else None

    with seeded(0, like.device), full_precision(like.device):
        net = net.to(like.device)
        x, single = without_single_axis(x)
        signals, labels = as_arrays(x, y)
        pair = torch.tensor(signals[[0, -1]]).to(like)
        given, taken = axes_of(net, pair, single, time_first)
        net = taking_usual(net, taken)
        x, y = _trials(net, (x, y), _usual(signals, given), labels, like, chosen, given_radius)
        fitting = None
        if training is not None:
            if not (isinstance(training, tuple | list) and len(training) == 2 + (cues is not None)):
                raise InputError(
                    "training: give a pair, `training=(x, y)`, or with cues `(x, y, cues)`; y may be None "
                    "where x holds its labels"
                )
            try:
                own = read(*training) if recorded else None
                passed = (own.x, own.y) if own else (training[0], training[1])
                signals, labels = as_arrays(without_single_axis(passed[0])[0], passed[1])
                tensors = _trials(net, passed, _usual(signals, given), labels, x, chosen, given_radius)
                fitting = Labelled(*tensors, electrodes_of(own))
            except InputError as error:
                raise InputError(f"training: {error}") from error
        sources = {name: _copy(one, f"sources['{name}']").to(x) for name, one in (sources or {}).items()}
        for name, one in sources.items():
            sources[name] = taking_usual(one, axes_of(one, pair, single, given.time_first)[1])
        fault = _gradient_fault(net, x[[0, -1]])
    if fault:
        # Zero gradients in place of an error, so that the black-box attacks take over.
        net = Wrapped(net, lambda net, x: net(x.detach()))
    outcomes = confirm(
        net,
        x,
        y,
        chosen,
        instances,
        certify=certify,
        seed=int(seed),
        training=fitting,
        sources=sources,
        electrodes=electrodes_of(recorded),
        examples=examples,
        radii=radii,
    )
    result = Evaluation(**vars(outcomes), look_ahead=recorded.inventory.look_ahead if recorded else None)
    kept = [f"the decoder keeps its scale and alignment, fitted on {mixing.fitted_on}"] if mixing else []
    result = replace(result, trained_on_unequal=unequal, notes=(*result.notes, *kept))
    # A front end gives float32, whatever the network computes in.
    on_float32 = net if x.dtype == torch.float32 else Wrapped(net, lambda net, x: net(x.double()))
    if recorded and everyday:
        faulty = under_faults(
            {"": on_float32}, recorded, everyday, seed_from("faults", int(seed)), like.device
        )
        result = replace(result, faults=faulty[""])
    if outcomes.examples is not None:
        result = replace(result, examples=given.arranged(torch.from_numpy(outcomes.examples)).numpy())
    if sensitivity:
        heard = (
            sensitivity_on(on_float32, recorded, like.device)
            if recorded
            else sensitivity_of(net, x, y, float(rate or 0), channels=channels)
        )
        result = replace(result, sensitivity=SensitivitySummary.of(heard))
    if time_first is None and x.shape[1] > x.shape[2]:
        doubt = f"x was read as {x.shape[1]} channels; if those are its samples, pass `time_first=True`"
        result = replace(result, notes=(*result.notes, doubt))
    if fault:
        return replace(result, attack_flags=(fault, *result.attack_flags), reliable=False)
    return result


def _threat(threat: Any, eps: float | str | None, norm: Norm | None) -> tuple[Threat, bool]:
    """The threat, and whether the caller chose its radius."""
    if not isinstance(threat, Threat | Mapping | None):
        raise InputError(
            f"threat: expected a mapping such as {{'channels': 2}}, not {threat!r}; "
            "the norm and the radius are arguments of their own, as in `norm='l2', eps=0.1`"
        )
    fields = threat.model_dump() if isinstance(threat, Threat) else dict(threat or {})
    fields |= {key: value for key, value in {"eps": eps, "norm": norm}.items() if value is not None}
    try:
        return Threat.model_validate(fields), "eps" in fields
    except ValidationError as error:
        raise InputError(f"threat: {first_fault(error)}") from None


def _attacks(attacks: Any) -> list[Attack]:
    if attacks is None:
        attacks = PAPER_ATTACKS
    single = isinstance(attacks, str | Mapping | Attack) or not isinstance(attacks, Iterable)
    specs = [attacks] if single else list(attacks)
    for spec in specs:
        if not isinstance(spec, str | Mapping | Attack):
            raise InputError(
                f"attacks: {spec!r} is no attack; give a name such as 'pgd', a mapping such as "
                "{'name': 'pgd', 'steps': 20}, or an instance of ob.Attack"
            )
    try:
        return [registry.create(Attack, spec) for spec in specs]
    except ValidationError as error:
        raise InputError(f"{error.title}: {first_fault(error)}") from None


def _faults(faults: Any) -> Sequence[Fault]:
    specs = EVERYDAY if faults is True else faults or ()
    try:
        return distinct(
            [registry.create(Fault, one) for one in (specs if isinstance(specs, list | tuple) else [specs])]
        )
    except ValidationError as error:
        raise InputError(f"faults: {first_fault(error)}") from None
    except (ValueError, TypeError) as error:
        raise InputError(f"faults: {error}") from None


def _copy(net: nn.Module, name: str) -> nn.Module:
    if not isinstance(net, nn.Module):
        remedy = "; pass the skorch classifier's `module_`" if hasattr(net, "module_") else ""
        raise InputError(f"{name}: expected a torch module, not {type(net).__name__}{remedy}")
    return frozen_copy(net)


def _placement(net: nn.Module, device: str | torch.device | None) -> Tensor:
    """An empty tensor with the network's precision, on the device to work on."""
    tensors = chain(net.parameters(), net.buffers())
    weight = next((tensor for tensor in tensors if tensor.is_floating_point()), torch.empty(0))
    if weight.dtype not in (torch.float32, torch.float64):
        raise InputError(f"net: {weight.dtype} is too coarse for small perturbations; pass `net.float()`")
    try:
        return torch.empty(0, dtype=weight.dtype, device=device or weight.device)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise InputError(f"device '{device}' is not available, so use 'cpu': {error}") from None


def _usual(signals: np.ndarray, given: Axes) -> np.ndarray:
    return np.ascontiguousarray(signals.swapaxes(1, 2)) if given.time_first else signals


def _trials(
    net: nn.Module,
    passed: tuple[Any, Any],
    signals: np.ndarray,
    labels: np.ndarray,
    like: Tensor,
    threat: Threat,
    given_radius: bool,
) -> tuple[Tensor, Tensor]:
    """The arrays of what the caller `passed` as tensors, checked against the network and the threat."""
    exact = torch.from_numpy(np.require(signals, requirements="W"))
    trials = exact.to(like)
    if trials.itemsize < exact.itemsize and (moved := _rounding(exact, threat)) > ROUNDING_SHARE * threat.eps:
        if net.state_dict():
            raise InputError(
                f"the network computes in float32, which would move a trial by {moved:.2g}, where eps is "
                f"{threat.eps:g}; pass `net.double()`, or remove the trials' offset"
            )
        trials = exact.to(like.device)  # A network without weights has no precision of its own.
    check_classes(*passed, labels, _count_outputs(net, trials[[0, -1]]))
    threat.check_unit(signals, given_radius)
    return trials, torch.tensor(labels, device=like.device)


def _count_outputs(net: nn.Module, pair: Tensor) -> int:
    try:
        with torch.no_grad():
            outputs = net(pair)
    except Exception as error:
        raise InputError(
            f"net fails on trials of {pair.shape[1]} channels × {pair.shape[2]} samples: {error}"
        ) from error
    if not isinstance(outputs, Tensor) or outputs.ndim != 2 or len(outputs) != 2 or outputs.shape[1] < 2:
        got = (
            f"shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else f"a {type(outputs).__name__}"
        )
        raise InputError(
            f"net: expected (trials, classes) logits with two classes or more, not {got}; wrap it"
        )
    if not outputs.is_floating_point():
        raise InputError(
            f"net: expected logits, not {outputs.dtype} decisions; return the scores behind them"
        )
    return outputs.shape[1]


def _rounding(exact: Tensor, threat: Threat) -> float:
    """The largest error of rounding a trial to float32, in the norm and the unit of the radius."""
    distances = []
    for trial in exact:
        moved = trial.float() - trial
        if threat.relative:
            moved = (moved / trial.std(1, correction=0, keepdim=True)).nan_to_num(0, 0, 0)
        distances.append(float(moved.abs().max() if threat.norm == "linf" else moved.norm()))
    return max(distances)


def _gradient_fault(net: nn.Module, pair: Tensor) -> str | None:
    """A flag, if the network raises when it is asked for a gradient, as `.numpy()` in `forward` does."""
    try:
        with torch.enable_grad():
            outputs = outputs_of(net, pair.requires_grad_())
        input_gradient(outputs, pair, torch.ones_like(outputs))
    except RuntimeError as error:
        cause = str(error).partition(". ")[0]
        return f"no-gradients: the model cannot be differentiated ({cause}); write all of it in torch"
    return None
