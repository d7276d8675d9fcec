"""Reads group_vars and host_vars as usual, except that RACKCTL_SITE stands in for the example site.

`inventory/hosts` lists the nodes of that site, and they must not get the example's variables.
"""

import os
from pathlib import Path

from ansible.plugins.vars.host_group_vars import VarsModule as UsualVars

DOCUMENTATION = """
name: site_vars
short_description: Variables of the site that RACKCTL_SITE names
description: Like host_group_vars, for the site that the checkout's inventory script lists.
extends_documentation_fragment: vars_plugin_staging
"""

_EXAMPLE_SITE = Path(__file__).resolve().parents[2] / "inventory"


class VarsModule(UsualVars):
    def get_vars(self, loader: object, path: str, entities: object, cache: bool = True) -> object:
        if Path(path).resolve() == _EXAMPLE_SITE:
            path = os.environ.get("RACKCTL_SITE") or path
        return super().get_vars(loader, path, entities, cache)
