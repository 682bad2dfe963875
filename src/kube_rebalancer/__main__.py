from kube_rebalancer.cli.main import main

main()
