from seatrial.cli.main import main

raise SystemExit(main())
