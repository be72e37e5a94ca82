"""The reset checks: does an episode depend on anything but its scenario, seed and actions?

Each check plays a pristine baseline's actions again under one changed condition. A finding is proven when an
observation, ending or reward differs; a difference in state alone is a lead.
"""
