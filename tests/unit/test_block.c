#include "policy/block/block.h"
#include "unit.h"

struct example {
    const char *command, *expected;
};

static void expect_all(const char *listed, const struct example *examples, size_t count)
{
    OWNED_STRS struct strs rules = {0};
    strs_split(&rules, listed, ";");
    for (size_t i = 0; i < count; i++) {
        OWNED_STRS struct strs argv = {0};
        strs_split(&argv, examples[i].command, " ");
        OWNED char *denied = block_match(&rules, argv.items[0], argv.items + 1);
        if (!str_eq(denied, examples[i].expected))
            fail_msg("%s: %s", examples[i].command, denied ? denied : "passed");
    }
}

static void a_rule_is_a_program_and_leading_words(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"curl", "curl"},
        {"curl --help", "curl"},
        {"curlie x", NULL},
        {"git push origin", "git push"},
        {"git -C push status", NULL},
        {"git -C x -c a=b --no-pager --git-dir=y push", "git push"},
        {"git --no-pager log push", NULL},
        {"git stash push", NULL},
        {"git pushy", NULL},
        {"git", NULL},
        {"npm --prefix app publish", "npm publish"},
        {"npm --silent publish", "npm publish"},
        {"npm --prefix=app run publish", NULL},
        {"gh workflow -R o/r run ci", "gh workflow run"},
        {"gh -R o/r workflow run", "gh workflow run"},
        {"gh workflow view run", NULL},
    };
    expect_all("curl;git push; npm  publish ;gh workflow run", examples, COUNT(examples));
}

static void a_flag_in_a_rule_may_stand_anywhere_later(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"git push origin main --force", "git push --force"},
        {"git push --force-with-lease", NULL},
        {"git clean --force", NULL},
        {"kubectl get pods --context prod", "kubectl --context prod"},
        {"kubectl --context=prod get pods", "kubectl --context prod"},
        {"kubectl --context test get prod", NULL},
        {"kubectl --context=test get pods", NULL},
    };
    expect_all("git push --force;kubectl --context prod", examples, COUNT(examples));
}

static void git_keeps_its_credentials_and_the_widest_rule_is_named(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"gh auth git-credential get", NULL},
        {"gh auth token", "gh"},
        {"gh auth", "gh"},
        {"gh", "gh"},
        {"git push", "git"},
    };
    expect_all("gh;@deploy;git", examples, COUNT(examples));
    expect_all("gh auth git-credential",
               &(struct example){"gh auth git-credential get", "gh auth git-credential"}, 1);
}

static void deploy_denies_what_changes(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"git -C app push", "git push"},
        {"gh --repo o/r workflow run ci", "gh workflow run"},
        {"gh release create v1", "gh release create"},
        {"gh release", "gh release"},
        {"terraform -chdir=infra apply -auto-approve", "terraform apply"},
        {"terraform state -lock=false rm x", "terraform state rm"},
        {"kubectl -n get --context=c delete pod x", "kubectl delete"},
        {"kubectl -nprod -v6 --insecure-skip-tls-verify apply -f x", "kubectl apply"},
        {"kubectl rollout -n x undo deploy/y", "kubectl rollout undo"},
        {"kubectl exec pod -- df -h", "kubectl exec"},
        {"aws --profile list --debug --no-verify-ssl s3 rm s3://b/k", "aws s3 rm"},
        {"aws ec2 --region r terminate-instances", "aws ec2 terminate-instances"},
        {"aws lambda invoke list", "aws lambda invoke"},
        {"az --debug -o json group delete --name list", "az group delete"},
        {"az webapp up -n x", "az webapp up"},
        {"az vm run-command invoke", "az vm run-command invoke"},
        {"az rest --method put", "az rest"},
        {"gcloud --project p -q compute instances delete list", "gcloud compute instances delete"},
        {"gcloud beta run deploy app", "gcloud beta run deploy"},
        {"gcloud container clusters upgrade c", "gcloud container clusters upgrade"},
        {"gcloud run services update-traffic search-api", "gcloud run services update-traffic"},
        {"gcloud workflows run get-orders", "gcloud workflows run"},
        {"gcloud sql instances clone a", "gcloud sql instances clone a"},
        {"az costmanagement export delete", "az costmanagement export delete"},
        {"az bicep publish", "az bicep publish"},
        {"aws s3 cp help s3://b", "aws s3 cp"},
    };
    expect_all(BLOCK_DEPLOY, examples, COUNT(examples));
}

static void deploy_passes_what_reads(void **state)
{
    (void)state;
    static const char *const commands[] = {
        "git commit -m push",
        "git stash push",
        "gh workflow list",
        "gh release view v1",
        "gh run list",
        "terraform plan -destroy",
        "terraform state list",
        "terraform apply -help",
        "kubectl",
        "kubectl -n delete get pods",
        "kubectl -A get pods",
        "kubectl auth can-i delete x",
        "kubectl rollout status deploy/y",
        "aws --version",
        "aws s3",
        "aws --region r s3 ls",
        "aws sts get-caller-identity",
        "aws configure set region r",
        "az account show",
        "az --version",
        "az vm run-command list",
        "az group show --name delete",
        "az vm",
        "az acr login -n r",
        "az group export -n g",
        "az bicep build",
        "aws ec2 run-instances help",
        "gcloud beta auth application-default login",
        "gcloud beta run services list",
        "gcloud run services list",
        "gcloud deploy releases list",
        "gcloud beta deploy targets list",
        "gcloud --project delete compute instances describe delete",
        "gcloud config set project p",
        "curl -X DELETE x",
    };
    for (size_t i = 0; i < COUNT(commands); i++)
        expect_all(BLOCK_DEPLOY, &(struct example){commands[i], NULL}, 1);
}

static void bad_rules_are_turned_down(void **state)
{
    (void)state;
    static const char *const rules[] = {
        "",          " ",           "/usr/bin/git",
        "..",        "-x",          "git,gh",
        "git\npush", "git *",       "\"git push\"",
        "@other",    "@deploy now", "a b c d e f g h i j k l m n o p q",
    };
    for (size_t i = 0; i < COUNT(rules); i++) {
        OWNED char *rule = str_dup(rules[i]);
        struct err err;
        assert_false(block_check_rule(rule, &err));
        assert_int_equal(err.kind, ERR_USAGE);
    }
}

static void the_command_follows_sudos_own_options(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"aws s3", "aws"},
        {"-E -u root A=1 aws", "aws"},
        {"-Eu root aws", "aws"},
        {"-uvictor aws", "aws"},
        {"--user root -- aws", "aws"},
        {"--user=root -n aws", "aws"},
        {"-i", NULL},
        {"-l aws", NULL},
        {"--edit file", NULL},
        {"-u", NULL},
        {"--", NULL},
    };
    for (size_t i = 0; i < COUNT(examples); i++) {
        OWNED_STRS struct strs args = {0};
        strs_split(&args, examples[i].command, " ");
        char *const *command = block_sudo_command(args.items);
        if (!str_eq(command ? *command : NULL, examples[i].expected))
            fail_msg("sudo %s", examples[i].command);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_is_a_program_and_leading_words),
        cmocka_unit_test(a_flag_in_a_rule_may_stand_anywhere_later),
        cmocka_unit_test(git_keeps_its_credentials_and_the_widest_rule_is_named),
        cmocka_unit_test(deploy_denies_what_changes),
        cmocka_unit_test(deploy_passes_what_reads),
        cmocka_unit_test(bad_rules_are_turned_down),
        cmocka_unit_test(the_command_follows_sudos_own_options),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
