# conda env create --file environment.yml && conda activate clarelib
name: clarelib
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - openjdk=17
  - pip
  # The same pinned packages as `make`, tensorflow-hub among them.
  - pip:
      - --constraint constraints.txt
      - --editable .[notebooks,use,ray]
      - nbval
