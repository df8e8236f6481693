# A preview runs the branch's code, and a branch can edit this file. So what keeps an unreviewed
# branch from a stack is set outside it. For each stack under `matrix`, in this order:
#
# 1. Create the GitHub environment preview-STACK, with required reviewers and "Prevent self-review".
# 2. Create a read-only IAM role that trusts only that environment's OIDC subject, which ends in
#    :environment:preview-STACK.
# 3. In that environment, set the variables PREVIEW_ROLE_ARN, AWS_REGION and PULUMI_BACKEND_URL, and
#    any of the secrets that the step Preview names. Never store them as repository secrets,
#    which every branch can read.
#
# docs/ci.md in pulumi-ray has the commands.
name: Ray preview

on: pull_request

permissions: {}

jobs:
  # Needs no credentials, so it is all that a pull request gets before it is reviewed.
  check:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      # A stack that only imports the components has no settings here to check.
      - run: >-
          git grep -lzE 'ray:environment|^  environment:\s*$' -- '*Pulumi.*.yaml'
          | xargs -0r pulumi-ray check --format github

  preview:
    # Dependabot's pull requests run code from other people too.
    if: >-
      github.event.pull_request.head.repo.full_name == github.repository
      && github.event.pull_request.user.login != 'dependabot[bot]'
    # GitHub's own runners cannot reach an EKS API that `api_access` limits to your addresses.
    runs-on: ${{ vars.PREVIEW_RUNNER || 'ubuntu-24.04' }}
    environment: preview-${{ matrix.stack }}
    permissions:
      actions: read
      contents: read
      id-token: write
      pull-requests: write
    strategy:
      fail-fast: false
      matrix:
        stack: [dev, prod]
    concurrency:
      group: ray-preview-${{ github.event.number }}-${{ matrix.stack }}
      cancel-in-progress: true
    env:
      STACK: ${{ matrix.stack }}
    steps:
      # GitHub creates a missing environment by itself, and gives it no reviewers.
      - name: Require reviewers
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh api "repos/$GITHUB_REPOSITORY/environments/preview-$STACK" > "$RUNNER_TEMP/environment.json"
          reviewed='any(.protection_rules[]?; .type == "required_reviewers" and .prevent_self_review)'
          if ! jq -e "$reviewed" "$RUNNER_TEMP/environment.json"; then
            echo "::error::The environment preview-$STACK needs no second person's approval, so any branch could use its role and secrets. Give it required reviewers, and turn on 'Prevent self-review'."
            exit 1
          fi

      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python -m venv .venv && .venv/bin/pip install -r requirements.txt
      - uses: pulumi/actions@v7 # with no command, it only installs the CLI
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.PREVIEW_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      # For a Kubernetes cluster that the stack did not create, add a step that writes a kubeconfig.

      - name: Preview
        env:
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
        run: |
          status=0
          pulumi preview --stack "$STACK" --json --show-sames > preview.json || status=$?
          # The JSON leaves some failures out, such as a policy's, so the exit status counts too.
          if [ "$status" != 0 ]; then
            printf '**Pulumi exited with %s on %s.** See the log.\n\n' "$status" "$STACK"
          fi > report.md
          .venv/bin/pulumi-ray diff preview.json --cost --fail-on replace,delete,access >> report.md
          exit "$status"

      - name: Comment
        if: ${{ !cancelled() }} # also after a failure, or an old comment would stand
        env:
          GH_TOKEN: ${{ github.token }}
          ISSUES: repos/${{ github.repository }}/issues
          NUMBER: ${{ github.event.number }}
          MARK: "<!-- pulumi-ray: ${{ matrix.stack }} -->"
        run: |
          [ -s report.md ] || echo "### Preview of $STACK failed to start" > report.md
          { echo "$MARK"; cat report.md; } > comment.md
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith(env.MARK))) | .id'
          id=$(gh api --paginate "$ISSUES/$NUMBER/comments" --jq "$ours" | tail -n 1)
          if [ -n "$id" ]; then
            gh api --silent --method PATCH "$ISSUES/comments/$id" --field body=@comment.md
          else
            gh api --silent "$ISSUES/$NUMBER/comments" --field body=@comment.md
          fi
