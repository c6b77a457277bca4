import orbital_bench as ob


class Momentum(ob.Attack):
    """Gradient ascent with momentum (Dong et al. 2018)."""

    name = "momentum"
    steps: int = 20
    decay: float = 0.9

    def run(self, target):
        points = target.random_start()
        velocity = points.new_zeros(points.shape)
        for _ in range(self.steps):
            logits, _, gradient = target.gradient(points)
            target.propose(points, logits)
            scale = gradient.abs().mean((1, 2), keepdim=True).clamp(min=1e-30)
            velocity = self.decay * velocity + gradient / scale
            target.ball.ascend_(points, velocity, target.ball.eps / 4)
        target.propose(points)


@ob.hookimpl
def register_attacks(register):
    register(Momentum)
