#include "policy/github/mutations.h"

#include "policy/github/graphql.h"
#include "policy/github/permits.h"

#include <string.h>

/* Taking part in a project. They name their target by an opaque id, so they reach every owner. */
static const char *const open_mutations[] = {
    "__typename",
    "addAssigneesToAssignable",
    "addComment",
    "addDiscussionComment",
    "addDiscussionPollVote",
    "addLabelsToLabelable",
    "addPullRequestReview",
    "addPullRequestReviewComment",
    "addPullRequestReviewThread",
    "addPullRequestReviewThreadReply",
    "addReaction",
    "addStar",
    "addSubIssue",
    "addUpvote",
    "closeIssue",
    "closePullRequest",
    "convertPullRequestToDraft",
    "createDiscussion",
    "createIssue",
    "createPullRequest",
    "deletePullRequestReview",
    "dequeuePullRequest",
    "disablePullRequestAutoMerge",
    "followOrganization",
    "followUser",
    "markFileAsViewed",
    "markPullRequestReadyForReview",
    "removeAssigneesFromAssignable",
    "removeLabelsFromLabelable",
    "removeReaction",
    "removeStar",
    "removeSubIssue",
    "removeUpvote",
    "reopenIssue",
    "reopenPullRequest",
    "replaceActorsForAssignable",
    "requestReviews",
    "requestReviewsByLogin",
    "rerequestReviews",
    "resolveReviewThread",
    "submitPullRequestReview",
    "unfollowOrganization",
    "unfollowUser",
    "unmarkFileAsViewed",
    "unresolveReviewThread",
    "updateDiscussion",
    "updateDiscussionComment",
    "updateIssue",
    "updateIssueComment",
    "updatePullRequest",
    "updatePullRequestReview",
    "updatePullRequestReviewComment",
    "updateSubscription",
};

static bool is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

/* An id's start shows its type, and the only user for whom a token can make one is its own. */
static bool makes_own_repository(const struct github_wall *wall, json_t *input, struct buf *why)
{
    const char *id = json_text_at(input, "ownerId");
    if (json_is_object(input) && (is_absent(json_object_get(input, "ownerId")) ||
                                  str_starts(id, "U_") || str_starts(id, "MDQ6VXNlc")))
        return github_has_account(wall, why);
    return github_has_permits(wall, PERMIT_UNSCOPED, why) ||
           github_refuse(why, " Or run `gh api orgs/OWNER/repos -f name=NAME`, which names it.");
}

static bool commits_to_owner(const struct github_wall *wall, json_t *input, struct buf *why)
{
    const char *repository = json_text_at(input, "branch.repositoryNameWithOwner");
    const char *slash = strchr(repository, '/');
    if (!slash || strchr(slash + 1, '/') || !is_absent(json_at(input, "branch.id")))
        return github_has_permits(wall, PERMIT_UNSCOPED, why);
    OWNED char *owner = str_ndup(repository, (size_t)(slash - repository));
    return github_has_owner(wall, owner, why);
}

/* Any mutation that is in neither list takes PERMIT_UNSCOPED. */
static const struct {
    const char *name;
    unsigned permits;
    bool (*check)(const struct github_wall *wall, json_t *input, struct buf *why);
} guarded_mutations[] = {
    {"createRepository", 0, makes_own_repository},
    {"cloneTemplateRepository", 0, makes_own_repository},
    {"createCommitOnBranch", 0, commits_to_owner},
    /* gh has no other way to merge, so the one permit has to do. */
    {"mergePullRequest", PERMIT_MERGES, NULL},
    {"enablePullRequestAutoMerge", PERMIT_MERGES, NULL},
    {"enqueuePullRequest", PERMIT_MERGES, NULL},
    {"mergeBranch", PERMIT_MERGES | PERMIT_UNSCOPED, NULL},
    {"updatePullRequestBranch", PERMIT_MERGES | PERMIT_UNSCOPED, NULL},
    {"approveDeployments", PERMIT_WORKFLOWS | PERMIT_UNSCOPED, NULL},
    {"createDeployment", PERMIT_WORKFLOWS | PERMIT_UNSCOPED, NULL},
    {"createDeploymentStatus", PERMIT_WORKFLOWS | PERMIT_UNSCOPED, NULL},
    {"rerequestCheckSuite", PERMIT_WORKFLOWS | PERMIT_UNSCOPED, NULL},
    {"deletePackageVersion", PERMIT_DELETION | PERMIT_UNSCOPED, NULL},
    {"removeEnterpriseOrganization", PERMIT_DELETION | PERMIT_UNSCOPED, NULL},
    {"transferEnterpriseOrganization", PERMIT_DELETION | PERMIT_UNSCOPED, NULL},
    {"regenerateEnterpriseIdentityProviderRecoveryCodes", PERMIT_KEYS | PERMIT_UNSCOPED, NULL},
};

static bool mutation_allowed(const struct github_wall *wall, const char *name, json_t *input,
                             struct buf *why)
{
    for (size_t i = 0; i < COUNT(open_mutations); i++)
        if (str_eq(name, open_mutations[i]))
            return true;
    for (size_t i = 0; i < COUNT(guarded_mutations); i++)
        if (str_eq(name, guarded_mutations[i].name))
            return github_has_permits(wall, guarded_mutations[i].permits, why) &&
                   (!guarded_mutations[i].check || guarded_mutations[i].check(wall, input, why));
    return github_has_permits(wall, PERMIT_UNSCOPED, why);
}

/* Any other member could name a stored document in place of `query`. */
static bool has_only_known_members(json_t *body)
{
    static const char *const members[] = {"query", "variables", "operationName"};
    size_t known = 0;
    for (size_t i = 0; i < COUNT(members); i++)
        known += json_object_get(body, members[i]) != NULL;
    return known == json_object_size(body);
}

bool github_mutations_allowed(const struct github_wall *wall, json_t *body, struct buf *why)
{
    json_t *query = json_object_get(body, "query");
    if (!json_is_string(query) || !has_only_known_members(body))
        return github_refuse(why, "The gate passes GraphQL only as one JSON object of query, "
                                  "variables and operationName.");
    OWNED_JSON json_t *fields = graphql_mutations(
        json_string_value(query), json_string_length(query), json_object_get(body, "variables"));
    if (!fields)
        return github_refuse(
            why, "The gate cannot read this GraphQL document. Check its syntax "
                 "and size, and pass text that has quotes or line breaks as a variable.");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        json_t *field = json_array_get(fields, i);
        const char *name = json_text_at(field, "name");
        if (!mutation_allowed(wall, name, json_at(field, "arguments.input"), why))
            return github_refuse(why, " The mutation was %.64s.", name);
    }
    return true;
}
