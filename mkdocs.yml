site_name: stforecast
site_description: Spatio-temporal traffic forecasting, with a probe for attention sinks
use_directory_urls: false  # so the site also opens from disk
exclude_docs: |
  *.py
  __pycache__

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # GitHub's anchors

plugins:
  - search
  - mkdocs-jupyter:
      include: ["*.ipynb"]
      include_source: true
      custom_mathjax_url: ""
      cache: false
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            members: false
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - For traffic engineers:
      - guides/forecast.md
      - guides/your-data.md
      - guides/train.md
      - guides/live.md
      - notebooks/forecast.ipynb
  - For researchers:
      - guides/custom-model.md
      - guides/compare.md
      - guides/diagnose.md
      - notebooks/diagnose.ipynb
  - Results:
      - results/pretrained.md
      - results/accuracy.md
      - results/speed.md
      - results/live.md
      - results/findings.md
      - results/samples.md
  - Reference:
      - reference/commands.md
      - reference/python.md
      - Data:
          - reference/data.md
          - reference/graphs.md
          - reference/covariates.md
          - reference/health.md
          - reference/catalogue.md
          - reference/scale.md
      - Models:
          - reference/pretrained.md
          - reference/training.md
          - reference/custom-models.md
          - reference/gpus.md
          - reference/method.md
          - reference/runs.md
      - Forecasts:
          - reference/forecasting.md
          - reference/export.md
          - reference/backtests.md
          - reference/updates.md
      - The server:
          - reference/serving.md
          - reference/server-operations.md
          - reference/server-time.md
          - reference/dashboard.md
      - Evaluation:
          - reference/reports.md
          - reference/studies.md
          - reference/significance.md
      - Attention sinks:
          - reference/diagnosis.md
          - reference/probe.md
  - Development:
      - development/architecture.md
      - development/formats.md
