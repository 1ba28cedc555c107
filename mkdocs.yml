site_name: whyfit
site_description: Fit readable models and explain any model on tabular data.
use_directory_urls: false # so that the site also opens from disk
exclude_docs: |
  *.py
  /templates/

theme:
  name: material
  font: false # the default fonts come from another host
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]

nav:
  - index.md
  - Guides:
      - lending.md
      - claims.md
      - validation.md
  - Explain:
      - shapley.md
      - reasons.md
      - serving.md
      - nearby.md
      - importance.md
      - effects.md
      - audit.md
  - Use:
      - predictor.md
      - additive-models.md
      - linear-models.md
      - command-line.md
      - app.md
      - reading-tables.md
      - sql.md
      - sharing.md
      - scaling.md
  - Look up:
      - api.md
      - benchmarks.md
      - development.md

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      custom_templates: docs/templates
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
