from gcp_train.cli.main import main

main()
