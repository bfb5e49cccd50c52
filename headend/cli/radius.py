from headend.cli.options import ConfigFile


def radius(config: ConfigFile) -> None:
    """Turn RADIUS accounting into events, and rates into CoA.

    Its settings are under `radius` in the configuration.
    """
    from headend.controller.gateways.radius.server import serve_radius

    serve_radius(config)
