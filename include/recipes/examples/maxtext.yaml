# yaml-language-server: $schema=../../schemas/recipe.json
# MaxText writes its event file to {{ artifacts }}, so with a gs:// store its pods need the right to write there.
extends: _llama.yaml
name: "{{ cluster }}-{{ model }}-{{ gpus }}gpus-{{ precision }}-maxtext"
framework: maxtext
image: "registry.example.com/maxtext:{{ ds }}"
training: {global_batch_size: "{{ 2 * gpus }}"}
launch:
  helm:
    set:
      workload.command: [python3, -m, maxtext.trainers.pre_train.train, /workload/config.yaml]
      workload.args:
        - model_name={{ model }}
        - steps={{ steps }}
        - quantization={{ 'fp8' if precision == 'fp8' else '' }}
        - run_name={{ name }}
        - base_output_directory={{ artifacts }}
      workload.env.XLA_PYTHON_CLIENT_MEM_FRACTION: 0.9
    set_file:
      workload_config: ../../values/maxtext-config.yaml
