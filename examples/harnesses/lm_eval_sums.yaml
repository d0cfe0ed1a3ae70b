task: sums
dataset_path: json
dataset_kwargs:
  data_files:
    test: data/test.jsonl
test_split: test
output_type: generate_until
doc_to_text: "{{question}}"
doc_to_target: "{{answer}}"
generation_kwargs:
  until: []  # the default, a blank line, would cut every branch off after its first paragraph
  max_gen_toks: 160
filter_list:
  - name: last-number
    filter:
      - function: regex
        regex_pattern: '(-?\d+(?:\.\d+)?)'
        group_select: -1
      - function: take_first
metric_list:
  - metric: exact_match
    aggregation: mean
    higher_is_better: true
metadata:
  version: 1
