"""What a careful user runs today: torchattacks' PGD, and AutoAttack's APGD and FAB, at our budgets.

Both libraries clamp to [0, 1], so the signal is scaled into that box. Only clean-correct trials are attacked,
and PGD restarts only on survivors. Nothing here uses orbital-bench.
"""

import copy
import time

import torch
import torchattacks
from pyautoattack.autopgd_base import APGDAttack
from pyautoattack.fab_pt import FABAttack_PT
from torch import nn

ATTACKS = ("pgd", "apgd-ce", "apgd-dlr", "fab")
BATCH = 32


class Boxed(nn.Module):
    """The decoder as a classifier of one-colour images."""

    def __init__(self, net, x, eps):
        super().__init__()
        self.net = net
        # FAB measures distances beyond the radius, so the box leaves it room.
        self.low, self.span = x.min() - 4 * eps, x.max() - x.min() + 8 * eps
        # torchattacks reads the device from a parameter, and a kernel may have none.
        self.anchor = nn.Parameter(x.new_zeros(()), requires_grad=False)

    def images(self, x):
        return ((x - self.low) / self.span)[:, None]

    def signals(self, images):
        return images[:, 0] * self.span + self.low

    def forward(self, images):
        return self.net(self.signals(images))


class MarginAPGD(APGDAttack):
    """DLR is undefined for two classes. As in the protocol, the logit margin takes its place."""

    def dlr_loss(self, logits, y):
        return (logits.gather(1, 1 - y[:, None]) - logits.gather(1, y[:, None]))[:, 0]


def peer_confirm(net, x, y, eps, *, norm="linf", attacks=ATTACKS, steps=100, restarts=10, seconds=None):
    """For each attack, a NumPy bool a trial: correct when clean, and not broken.

    `seconds`, if given, is a dict that receives each attack's processor time.
    """
    net = copy.deepcopy(net).eval().requires_grad_(False)
    with torch.no_grad():
        logits = torch.cat([net(batch) for batch in x.split(BATCH)])
    box = Boxed(net, x, eps).eval()
    radius = eps / float(box.span)
    shared = {"norm": norm.capitalize(), "eps": radius, "n_iter": steps, "device": x.device}
    pgd = torchattacks.PGD if norm == "linf" else torchattacks.PGDL2
    dlr = APGDAttack if logits.shape[1] > 2 else MarginAPGD
    runs = {
        "pgd": [pgd(box, eps=radius, alpha=radius / 4, steps=steps)] * restarts,
        "apgd-ce": [APGDAttack(box, loss="ce", **shared).perturb],
        "apgd-dlr": [dlr(box, loss="dlr", **shared).perturb],
        "fab": [FABAttack_PT(box, **shared).perturb],
    }
    survived = {}
    with torch.random.fork_rng(devices=[]):
        for name in attacks:
            torch.manual_seed(0)
            started = time.process_time()
            unbroken = logits.argmax(1) == y
            for run in runs[name]:
                for rows in filter(len, unbroken.nonzero()[:, 0].split(BATCH)):
                    change = box.signals(run(box.images(x[rows]), y[rows]).detach()) - x[rows]
                    change = change.clamp(-eps, eps) if norm == "linf" else change.renorm(2, 0, eps)
                    with torch.no_grad():
                        unbroken[rows] = net(x[rows] + change).argmax(1) == y[rows]
            survived[name] = unbroken.cpu().numpy()
            if seconds is not None:
                seconds[name] = time.process_time() - started
    return survived
