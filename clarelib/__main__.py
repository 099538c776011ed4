from clarelib.cli import main

raise SystemExit(main())
