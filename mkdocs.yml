# python3 bootstrap.py docs          builds the site in build/site
# python3 bootstrap.py docs serve    shows it, with search, at http://127.0.0.1:8080
site_name: Forethought
site_dir: build/site
dev_addr: 127.0.0.1:8080
use_directory_urls: false
strict: true
validation: {anchors: warn, omitted_files: warn, unrecognized_links: warn}
exclude_docs: |
  *.py
  __pycache__/
not_in_nav: /repository/
hooks: [docs/hooks.py]

theme:
  name: material
  font: false  # the theme would fetch its own
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # the anchors that GitHub makes

nav:
  - README.md
  - tutorial.md
  - Guides:
      - guides/thinking-bill.md
      - guides/classify.md
      - guides/application.md
      - guides/workflow.md
      - guides/study.md
      - guides/own-method.md
  - Answering:
      - topics/voting.md
      - topics/policies.md
      - topics/answers.md
      - topics/structured.md
      - topics/cascades.md
      - topics/verifiers.md
      - topics/probability.md
      - topics/signals.md
      - topics/programs.md
      - topics/sandbox.md
      - topics/tree.md
      - topics/workflows.md
      - topics/optimizer.md
      - topics/extending.md
  - Measuring:
      - topics/tasks.md
      - topics/evaluation.md
      - topics/replay.md
      - topics/reports.md
      - topics/store.md
      - topics/harnesses.md
  - Running models:
      - topics/settings.md
      - topics/backends.md
      - topics/engine.md
      - topics/server.md
      - topics/ray.md
  - Reference:
      - reference/commands.md
      - reference/settings.md
      - reference/python.md
      - reference/formats.md
      - glossary.md
  - Results:
      - results/README.md
      - results/stopping.md
      - results/signals.md
      - results/cascades.md
      - results/verifiers.md
      - results/applications.md
      - results/programs.md
      - results/tree.md
      - results/optimizer.md
      - results/grading.md
      - results/speed.md
  - Project:
      - contributing.md
      - architecture.md
      - repository/CHANGELOG.md
