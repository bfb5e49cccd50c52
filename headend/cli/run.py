from headend.cli.options import ConfigFile


def run(config: ConfigFile) -> None:
    """Run the daemon.

    SIGHUP reloads the configuration and the policy files. SIGTERM stops it cleanly.
    """
    from headend.controller import service

    service.run(config)
