site_name: troth
site_description: What to believe and whom to trust, from a table of who said what about what.
exclude_docs: "*.py"
use_directory_urls: false  # so that site/index.html opens without a server

theme:
  name: material
  font: false  # the theme's fonts come from another host
  icon:
    logo: material/scale-balance
  palette:
    primary: blue grey
    accent: blue
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

extra_css: [wide.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search:
      separator: '[\s\-,:()]+|\.(?!\d)'  # also at dots, so that "troth.rank" finds `rank`
  - autorefs  # lets a docstring link to a heading
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters:
              - "!^_"
              - "!^(extras|kind|model|from_saved|vote_scale)$"  # internal, as in tests/test_docstrings.py
              - "!^(figures?|page|report|save|tables)$"  # shown once, under Result
            inherited_members: true
            members_order: alphabetical
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start here: index.md
  - Which method to use: choosing.md
  - Tutorials:
      - Merge crowd labels: tutorials/crowd-labels.md
      - Evaluate with LLM judges: tutorials/llm-judges.md
      - Report on a Polis conversation: tutorials/polis.md
      - Run a live forum: tutorials/forum.md
      - Hold a public consultation: tutorials/consultation.md
  - Claims:
      - resolve.md
      - slices.md
      - labelling.md
      - features.md
      - parts.md
      - auto.md
      - accuracy.md
      - switching.md
      - axioms.md
  - Votes:
      - rank.md
      - bridge.md
      - community-notes.md
      - community.md
      - serve.md
      - consultation.md
      - routing.md
      - operations.md
  - Comparisons:
      - leaderboard.md
  - Input and output:
      - input.md
      - exports.md
      - databases.md
      - output.md
      - report.md
      - saved.md
  - At scale:
      - speed.md
      - cluster.md
      - limits.md
  - Reference:
      - glossary.md
      - Functions: reference/functions.md
      - Read options: reference/read-options.md
      - Results: reference/results.md
      - Errors: reference/errors.md
      - architecture.md
