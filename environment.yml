# From the checkout: conda env create -f environment.yml && conda activate crewviz && crewviz lab
name: crewviz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.10,<3.14
  - anywidget>=0.9.18
  - ipywidgets>=8.1
  - jupyterlab>=4.4
  - networkx>=3.2
  - plotly>=6.5
  - tiktoken>=0.8
  - pip
  - pip:
      - crewai>=1.15.3
      - -e .[lab]
