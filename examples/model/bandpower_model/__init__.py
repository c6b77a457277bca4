import orbital_bench as ob


class BandPower(ob.Model):
    """Learned filters over channels and time, and the logarithm of their power."""

    name = "bandpower"
    filters: int = 8

    def build(self, layout):
        from bandpower_model.network import BandPowerNet

        return BandPowerNet(len(layout.channels), len(layout.classes), self.filters)

    def widths(self):
        return (self.filters,)

    def narrowed(self, reduction):
        return self.model_copy(update={"filters": max(1, round(self.filters * (1 - reduction)))})

    def prune(self, net, narrow, layout, choose):
        state = net.state_dict()
        # The logarithm undoes a filter's scale, so what counts is how much the classifier uses it.
        kept = choose(state["classifier.weight"].abs().sum(0), narrow.filters)
        state["filters.weight"] = state["filters.weight"][kept]
        state["classifier.weight"] = state["classifier.weight"][:, kept]
        pruned = narrow.build(layout)
        pruned.load_state_dict(state)
        return pruned


@ob.hookimpl
def register_models(register):
    register(BandPower)
