from provisioning.cli.main import main

main()
