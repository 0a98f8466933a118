from streamlm.cli import main

main()
