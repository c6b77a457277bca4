"""The parts of the check. Each yields its checks by name, and a check returns its figures or raises."""

import json
import sys
import time
import traceback
from functools import cache, partial
from importlib import import_module
from importlib.metadata import distributions
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from torch import nn

import orbital_bench as ob
from benchmarks.gpu_check.cases import EPS, TRAINED, Cases
from benchmarks.peer import BATCH, peer_confirm
from benchmarks.workload import half_breakable
from orbital_bench.deploy.conversion import TOLERANCE, convert
from orbital_bench.extension import registry

AIM, PEER_SECONDS, ATTACKED_TRIALS = 20, 20, 32
# Rounding may tip a trial that lies on the boundary, and the devices draw other random starts.
TIE, TRIALS_APART = 1e-4, 2
SHORT_ATTACKS = [{"name": name, "steps": 20} for name in ("pgd", "apgd-ce", "apgd-dlr", "fab")]


class Skipped(Exception):
    pass


def require(holds, otherwise):
    if not holds:
        raise AssertionError(otherwise)


def gap(found, expected):
    """As a share of the largest expected value."""
    found, expected = np.asarray(found), np.asarray(expected)
    return float(np.abs(found - expected).max() / np.abs(expected).max())


def reference(cases):
    def trained(name):
        cases.store(name)
        x, y = cases.trials("test")
        return f"trained on the CPU; {int((cases.trained(name)(x).argmax(1) == y).sum())} of {len(y)} correct"

    for name in TRAINED:
        yield name, partial(trained, name)


def training(cases):
    def without_dropout(name):
        net = cases.new(name)
        for layer in net.modules():
            if isinstance(layer, nn.Dropout):
                layer.p = 0.0
        return net

    def gradients(name):
        """The fast path on the device, against plain autograd on the CPU."""
        found = []
        for device, path in (cases.device, ob.fast_path), ("cpu", lambda net, x: ob.Accelerator(net)):
            net, (x, y) = without_dropout(name).to(device), cases.trials("training", device, BATCH)
            with ob.full_precision(x.device):
                nn.functional.cross_entropy(path(net, x).training_logits(x), y).backward()
            grads = (torch.zeros_like(one) if one.grad is None else one.grad for one in net.parameters())
            found.append(torch.cat([grad.flatten() for grad in grads]).cpu())
        require((off := gap(*found)) <= 1e-3, f"they differ from the CPU's by {off:.1e} of the largest")
        return f"within {off:.1e} of the CPU's"

    def learning(name):
        x, y = cases.trials("training")
        nets = (cases.train(without_dropout(name), device, 5) for device in (cases.device, "cpu"))
        here, there = (nn.functional.cross_entropy(net(x), y).item() for net in nets)
        require(abs(here - there) <= 0.05 * there, f"the loss is {here:.4f}, and the CPU's {there:.4f}")
        return f"loss {here:.4f}, the CPU's {there:.4f}"

    def repeated(name):
        first, second = (cases.train(cases.trained(name), cases.device, 1, "trades") for _ in range(2))
        require(not all(map(torch.equal, first.parameters(), cases.trained(name).parameters())), "no change")
        require(all(map(torch.equal, first.parameters(), second.parameters())), "one seed gave two networks")
        return "the same weights, bit for bit"

    for name in TRAINED:
        yield f"{name}, a batch's gradients", partial(gradients, name)
        yield f"{name}, five epochs", partial(learning, name)
    for name in *TRAINED, "int8":
        yield f"{name}, TRADES twice", partial(repeated, name)


def agreement(here, there):
    """Of outcomes on the device with those on the CPU."""
    require(here.reliable or not there.reliable, f"only the device flags it: {'; '.join(here.attack_flags)}")
    require((here.predictions == there.predictions).all(), "a clean prediction differs from the CPU's")
    require((here.certified is None) == (there.certified is None), "only one of them has certificates")
    unions = f"{here.clean.sum()} correct, union {here.union.sum()}, the CPU's {there.union.sum()}"
    require((here.union != there.union).sum() <= TRIALS_APART, f"other trials are broken: {unions}")
    if here.certified is None:
        return unions
    contradicted = (here.certified & ~there.union) | (there.certified & ~here.union)
    require(not contradicted.any(), "one certifies a trial that the other breaks")
    proved = f"{here.certified.sum()} certified, the CPU's {there.certified.sum()}"
    require((here.certified != there.certified).sum() <= TRIALS_APART, proved)
    return f"{unions}; {proved}"


def attacks(cases):
    def confirmed(name):
        net, x = cases.trained(name), cases.trials("test", count=ATTACKED_TRIALS)[0]
        y, eps = half_breakable(net, x)
        here, again, there = (
            ob.evaluate(net, x, y, eps, attacks=SHORT_ATTACKS, device=device, examples=True)
            for device in (cases.device, cases.device, "cpu")
        )
        require(np.array_equal(here.examples, again.examples), "one seed gave other examples the second time")
        broken = torch.from_numpy(here.clean & ~here.union)
        require(broken.any(), "no trial was broken")
        examples, labels = torch.from_numpy(here.examples)[broken], y[broken, None]
        require((examples - x[broken]).abs().max() <= eps * 1.001 + 1e-6, "an example lies outside the ball")
        logits = net(examples).detach()
        margins = logits.gather(1, labels)[:, 0] - logits.scatter(1, labels, -torch.inf).amax(1)
        # One tie in an INT8 network's rounding moves a logit by a whole step.
        tie = (TOLERANCE["int8"] if name == "int8" else TIE) * logits.abs().max()
        require((margins <= tie).all(), "the judge accepted an example that the CPU classifies correctly")
        return f"{agreement(here, there)}; the CPU upholds all {len(examples)} breaks"

    for name in *TRAINED, "int8":
        yield name, partial(confirmed, name)


def electrodes(cases):
    day = cases.days[1] | {key: cases.days[1][key][:8] for key in ("y", "cues")}

    def on_both(**options):
        net = cases.trained("eegnet")
        asked = {"attacks": SHORT_ATTACKS[:1], **day, **options}
        return (ob.evaluate(net, device=device, **asked) for device in (cases.device, "cpu"))

    def examined():
        here, there = on_both(radii=True, faults=["hum", "flat-electrode"], sensitivity=True)
        for one, other in (here, there), (there, here):
            require((one.safe_radius <= other.breaking_radius).all(), "one breaks within the other's proof")
        apart = sum((right != there.faults.correct[key]).sum() for key, right in here.faults.correct.items())
        require(apart <= TRIALS_APART, f"{apart} answers under faults differ from the CPU's")
        require(here.sensitivity.leans == there.sensitivity.leans, here.sensitivity.statement)
        return f"no proved radius is contradicted, and {apart} answers under faults differ"

    yield "eegnet, a threat in microvolts", lambda: agreement(*on_both(eps="0.1uV"))
    yield "eegnet, radii, faults and sensitivity", examined


def exports(cases, absent, **spec):
    """A backend's answers, at each of its precisions, against the torch model's on the CPU."""

    precisions = []

    def runtime():
        if absent:
            raise Skipped(absent)
        found = registry.create(ob.Backend, spec).platform()
        if found.stand_in:
            raise Skipped(f"{found.runtime} is a stand-in")
        precisions.extend(found.precisions)
        return found.runtime

    @cache
    def conversion(name):
        return convert(cases.trained(name), cases.trials("test", count=4)[0], folded=True)

    def answered(name, precision, grouped=True):
        x = cases.trials("test", count=16)[0]
        # At this size, ShallowConvNet's square overflows if the runtime narrows it to FP16.
        x = torch.cat([x, 300 * x[:1]]) if name == "shallow" else x
        engine = registry.create(ob.Backend, spec).load(conversion(name).graph(precision, grouped=grouped))
        try:
            found = np.concatenate([engine.infer(trial[None]) for trial in x.numpy()])
        finally:
            engine.close()
        expected = cases.trained(name)(x).detach().numpy()
        off = (np.abs(found - expected).max(1) / np.abs(expected).max(1).clip(1)).max()
        require(off <= TOLERANCE[precision], f"a logit differs from the CPU's by {off:.1e} of the largest")
        return f"logits within {off:.1e} of the CPU's"

    yield "runtime", runtime
    for precision in precisions:
        for name in ["int8"] if precision == "int8" else ["eegnet", "shallow"]:
            yield f"{name.replace('int8', 'eegnet')} {precision}", partial(answered, name, precision)
        if precision == "fp16" and "tensorrt" in spec.values():
            yield "eegnet fp16 without groups", partial(answered, "eegnet", precision, grouped=False)


def backends(name, cases):
    """What is installed must work. A rehearsal takes ONNX Runtime's CPU provider."""
    no_ort = None if any(distributions(name="onnxruntime-gpu")) else "onnxruntime-gpu is not installed"
    no_trt = None if find_spec("tensorrt") else "TensorRT is not installed"
    if cases.device == "cpu":
        return exports(cases, None if name == "onnxruntime" else "it needs a GPU", name="onnxruntime")
    if name == "tensorrt":
        return exports(cases, no_trt, name="tensorrt")
    if name == "onnxruntime":
        return exports(cases, no_ort, name="onnxruntime", provider="cuda")
    if not no_trt and not import_module("tensorrt").__version__.startswith("10."):
        no_trt = "it links to TensorRT 10"
    return exports(cases, no_ort or no_trt, name="onnxruntime", provider="tensorrt")


def speed(cases):
    """The paper's four attacks at their full budgets. Both sides get the same trials, and are warmed up."""

    def timed(work, *arguments):
        start = time.perf_counter()
        result = work(*arguments)  # Both return NumPy arrays, so the device has finished.
        return time.perf_counter() - start, result

    def raced(name):
        net, (x, y) = cases.trained(name).to(cases.device), cases.trials("test", cases.device)
        count = 4 if cases.device == "cpu" else BATCH
        peer_confirm(net, x[:count], y[:count], EPS, steps=2, restarts=1)
        ob.evaluate(net, x[:count], y[:count], EPS)
        peer_seconds, survived = timed(peer_confirm, net, x[:count], y[:count], EPS)
        # One batch shows how many the peer can finish in its share of the time.
        if (batches := int(PEER_SECONDS / peer_seconds) - 1) > 1:
            count = min(len(x), count * batches)
            peer_seconds, survived = timed(peer_confirm, net, x[:count], y[:count], EPS)
        seconds, ours = timed(ob.evaluate, net, x[:count], y[:count], EPS)
        theirs = np.logical_and.reduce(list(survived.values()))
        figures = (
            f"{peer_seconds / seconds:.1f} times the peer (the aim is {AIM}): {seconds:.2f} s against "
            f"{peer_seconds:.1f} s for {count} trials; union {ours.union.sum()}, the peer's {theirs.sum()}"
        )
        require(ours.union.sum() <= theirs.sum(), f"the peer breaks more; {figures}")
        require(ours.certified is None or not (ours.certified & ~theirs).any(), "it breaks a certified trial")
        return figures

    for name in "eegnet", "shallow":
        yield name, partial(raced, name)


PARTS = {part.__name__: part for part in (reference, training, attacks, electrodes, speed)}
PARTS |= {name: partial(backends, name) for name in ("onnxruntime", "onnxruntime-tensorrt", "tensorrt")}


def record(checks, path):
    """A row for each check as it ends, so that a crash loses none."""
    for what, check in checks:
        try:
            row = "ok", what, check()
        except Skipped as reason:
            row = "skipped", what, str(reason)
        except Exception as error:
            traceback.print_exc()
            cause = str(error) if isinstance(error, AssertionError) else f"{type(error).__name__}: {error}"
            row = "FAILED", what, " ".join(cause.split())[:400]
        with path.open("a", encoding="utf-8") as file:
            print(json.dumps(row), file=file)


if __name__ == "__main__":
    part, device, folder = sys.argv[1:]
    if part != "reference":
        torch.set_num_threads(1)
    record(PARTS[part](Cases(device, Path(folder))), Path(folder, f"{part}.jsonl"))
