/* Tokens that are known by their prefix, wherever they stand. */
#include "redact/vendors.h"

#include "redact/scan.h"

enum {
    /* A body that reads this well is an identifier, as in npm_config_cache or sk-learn-tutorial. */
    IDENTIFIER = 60,
    IDENTIFIER_IF_SHORT = 80,
    SHORT_BODY = 24,
    LONGEST_LEAD = 128,
    BOT_NUMBER = 6, /* digits, at the least */
};

const struct shape VENDOR_SHAPES[] = {
    /* Source hosts */
    {"ghp_", BODY_ALNUM, 20},      /* GitHub, classic */
    {"gho_", BODY_ALNUM, 20},      /* GitHub, OAuth */
    {"ghu_", BODY_DOTTED, 20},     /* GitHub, app user */
    {"ghs_", BODY_DOTTED, 20},     /* GitHub, installation */
    {"ghr_", BODY_ALNUM, 20},      /* GitHub, refresh */
    {"github_pat_", BODY_URL, 20}, /* GitHub, fine-grained */
    {"glpat-", BODY_DOTTED, 18},   /* GitLab, personal */
    {"gldt-", BODY_DOTTED, 18},    /* GitLab, deploy */
    {"glrt-", BODY_DOTTED, 18},    /* GitLab, runner */
    {"glrtr-", BODY_DOTTED, 18},   /* GitLab, registered runner */
    {"glcbt-", BODY_DOTTED, 18},   /* GitLab, job */
    {"glptt-", BODY_DOTTED, 18},   /* GitLab, trigger */
    {"glft-", BODY_DOTTED, 18},    /* GitLab, feed */
    {"glimt-", BODY_DOTTED, 18},   /* GitLab, incoming mail */
    {"glagent-", BODY_DOTTED, 18}, /* GitLab, agent */
    {"gloas-", BODY_DOTTED, 18},   /* GitLab, OAuth application */
    {"glsoat-", BODY_DOTTED, 18},  /* GitLab, SCIM */
    {"glffct-", BODY_DOTTED, 18},  /* GitLab, feature flags */
    {"glwt-", BODY_DOTTED, 18},    /* GitLab, workspace */
    {"GR1348941", BODY_URL, 18},   /* GitLab, runner registration */
    {"ATBB", BODY_BASE64, 24},     /* Bitbucket, app password */
    {"BBDC-", BODY_BASE64, 30},    /* Bitbucket Data Center */
    {"sgp_", BODY_URL, 36},        /* Sourcegraph */
    {"slk_", BODY_HEX, 60},        /* Sourcegraph, Cody */
    {"sgd_", BODY_HEX, 60},        /* Sourcegraph, gateway */

    /* Clouds and hosts */
    {"AKIA", BODY_UPPER, 16},              /* AWS, access key */
    {"ASIA", BODY_UPPER, 16},              /* AWS, temporary key */
    {"ABIA", BODY_UPPER, 16},              /* AWS, bearer token */
    {"ACCA", BODY_UPPER, 16},              /* AWS, context credential */
    {"ABSK", BODY_BASE64, 60},             /* AWS Bedrock */
    {"bedrock-api-key-", BODY_BASE64, 40}, /* AWS Bedrock, short-term */
    {"IQoJb3JpZ2lu", BODY_BASE64, 60},     /* AWS, session token */
    {"FwoGZXIvYXdz", BODY_BASE64, 60},     /* AWS, session token */
    {"amzn.mws.", BODY_URL, 36},           /* Amazon MWS */
    {"AIza", BODY_URL, 30},                /* Google, API key */
    {"ya29.", BODY_DOTTED, 30},            /* Google, OAuth access */
    {"1//0", BODY_URL, 40},                /* Google, OAuth refresh */
    {"GOCSPX-", BODY_URL, 20},             /* Google, client secret */
    {"AQ.Ab", BODY_DOTTED, 36},            /* Google, bound API key */
    {"JQQJ99", BODY_AROUND, 48},           /* Azure and Azure DevOps */
    {"7Q~", BODY_AROUND, 32},              /* Microsoft Entra, client secret */
    {"8Q~", BODY_AROUND, 32},              /* Microsoft Entra, client secret */
    {"LTAI", BODY_ALNUM, 12},              /* Alibaba Cloud */
    {"AKID", BODY_ALNUM, 32},              /* Tencent Cloud */
    {"AQVN", BODY_URL, 35},                /* Yandex Cloud */
    {"dop_v1_", BODY_ALNUM, 40},           /* DigitalOcean, personal */
    {"doo_v1_", BODY_ALNUM, 40},           /* DigitalOcean, OAuth */
    {"dor_v1_", BODY_ALNUM, 40},           /* DigitalOcean, refresh */
    {"cfut_", BODY_ALNUM, 36},             /* Cloudflare, user */
    {"cfat_", BODY_ALNUM, 36},             /* Cloudflare, account */
    {"cfk_", BODY_ALNUM, 36},              /* Cloudflare, global key */
    {"eyJhIjoi", BODY_BASE64, 100},        /* Cloudflare, tunnel */
    {"HRKU-", BODY_URL, 30},               /* Heroku */
    {"fo1_", BODY_URL, 36},                /* Fly.io */
    {"fm1r_", BODY_BASE64, 40},            /* Fly.io */
    {"fm1a_", BODY_BASE64, 40},            /* Fly.io */
    {"fm2_", BODY_BASE64, 40},             /* Fly.io */
    {"nfp_", BODY_ALNUM, 30},              /* Netlify, personal */
    {"nfc_", BODY_ALNUM, 30},              /* Netlify, CLI */
    {"nfo_", BODY_ALNUM, 30},              /* Netlify, OAuth */
    {"nfu_", BODY_ALNUM, 30},              /* Netlify, app */
    {"nfb_", BODY_ALNUM, 30},              /* Netlify, build */
    {"vcp_", BODY_ALNUM, 24},              /* Vercel, personal */
    {"vci_", BODY_ALNUM, 24},              /* Vercel, integration */
    {"vca_", BODY_ALNUM, 24},              /* Vercel, app */
    {"vcr_", BODY_ALNUM, 24},              /* Vercel, refresh */
    {"vck_", BODY_ALNUM, 24},              /* Vercel, AI gateway */
    {"vercel_blob_rw_", BODY_URL, 30},     /* Vercel, blob store */
    {"rnd_", BODY_ALNUM, 24},              /* Render */
    {"ddp_", BODY_ALNUM, 30},              /* Deno Deploy */
    {"ddo_", BODY_ALNUM, 30},              /* Deno Deploy, organisation */
    {"sha256~", BODY_URL, 40},             /* OpenShift */
    {"tskey-", BODY_URL, 20},              /* Tailscale */
    {"v1.0-", BODY_URL, 140},              /* Cloudflare, origin CA */
    {"AZDO", BODY_AROUND, 80},             /* Azure DevOps */
    {"AzCa", BODY_AROUND, 40},             /* Azure Cache for Redis */
    {"AzSe", BODY_AROUND, 50},             /* Azure AI Search */
    {"AzFu", BODY_AROUND, 50},             /* Azure Functions */
    {"9Q~", BODY_AROUND, 32},              /* Microsoft Entra, client secret */
    {"akab-", BODY_URL, 30},               /* Akamai */
    {"dnkey-", BODY_URL, 70},              /* Defined Networking */
    {"SWMTKN-1-", BODY_URL, 70},           /* Docker Swarm, join */
    {"SWMKEY-1-", BODY_BASE64, 40},        /* Docker Swarm, unlock */
    {"y0_A", BODY_URL, 50},                /* Yandex, OAuth */
    {"ion_", BODY_ALNUM, 40},              /* Ionic */
    {"BBFF-", BODY_ALNUM, 30},             /* Ubidots */
    {"nbp_", BODY_ALNUM, 34},              /* NetBird */
    {"ptr_", BODY_BASE64, 42},             /* Portainer */
    {"essu_", BODY_BASE64, 60},            /* Elastic Cloud */

    /* Secrets and infrastructure */
    {"hvs.", BODY_DOTTED, 24},         /* Vault, service */
    {"hvb.", BODY_DOTTED, 24},         /* Vault, batch */
    {"hvr.", BODY_DOTTED, 24},         /* Vault, recovery */
    {".atlasv1.", BODY_AROUND, 60},    /* HCP Terraform */
    {"pul-", BODY_HEX, 40},            /* Pulumi */
    {"dp.pt.", BODY_DOTTED, 36},       /* Doppler, personal */
    {"dp.st.", BODY_DOTTED, 36},       /* Doppler, service */
    {"dp.ct.", BODY_DOTTED, 36},       /* Doppler, CLI */
    {"dp.sa.", BODY_DOTTED, 36},       /* Doppler, service account */
    {"dp.scim.", BODY_DOTTED, 36},     /* Doppler, SCIM */
    {"dp.audit.", BODY_DOTTED, 36},    /* Doppler, audit */
    {"ops_eyJ", BODY_BASE64, 40},      /* 1Password, service account */
    {"A3-", BODY_URL, 36},             /* 1Password, secret key */
    {"AGE-SECRET-KEY-", BODY_URL, 40}, /* age */
    {"pnu_", BODY_ALNUM, 32},          /* Prefect, user */
    {"pnb_", BODY_ALNUM, 32},          /* Prefect, service */
    {"dapi", BODY_HEX, 32},            /* Databricks */
    {"dose", BODY_HEX, 32},            /* Databricks, OAuth */
    {"k3.secret.", BODY_URL, 60},      /* PASERK, as Cargo keeps it */
    {"k4.secret.", BODY_URL, 60},      /* PASERK */
    {"ory_pat_", BODY_URL, 30},        /* Ory, personal */
    {"ory_at_", BODY_DOTTED, 40},      /* Ory, access */
    {"ory_rt_", BODY_DOTTED, 40},      /* Ory, refresh */
    {"API-", BODY_UPPER, 26},          /* Octopus Deploy */
    {"SUA", BODY_UPPER, 55},           /* NATS, user seed */
    {"SAA", BODY_UPPER, 55},           /* NATS, account seed */
    {"SOA", BODY_UPPER, 55},           /* NATS, operator seed */
    {"xprv", BODY_ALNUM, 100},         /* an extended private key of a wallet */

    /* CI and code quality */
    {"CCIPAT_", BODY_URL, 40},      /* CircleCI, personal */
    {"CCIPRJ_", BODY_URL, 40},      /* CircleCI, project */
    {"bkua_", BODY_DOTTED, 36},     /* Buildkite, API */
    {"bkaa_", BODY_DOTTED, 36},     /* Buildkite, agent session */
    {"bkct_", BODY_DOTTED, 36},     /* Buildkite, cluster */
    {"bkar_", BODY_DOTTED, 36},     /* Buildkite, registration */
    {"squ_", BODY_ALNUM, 36},       /* SonarQube, user */
    {"sqp_", BODY_ALNUM, 36},       /* SonarQube, project */
    {"sqa_", BODY_ALNUM, 36},       /* SonarQube, analysis */
    {"sqco_", BODY_ALNUM, 36},      /* SonarQube Cloud */
    {"snyk_uat.", BODY_DOTTED, 36}, /* Snyk */
    {"PMAK-", BODY_URL, 40},        /* Postman */
    {"PMAT-", BODY_ALNUM, 24},      /* Postman, collection */
    {"odt_", BODY_URL, 32},         /* Dependency-Track */
    {"dsp_", BODY_ALNUM, 36},       /* DeepSource */
    {"endr+", BODY_URL, 16},        /* Endor Labs */
    {"sktsec_", BODY_URL, 40},      /* Socket */
    {"chpt_", BODY_HEX, 15},        /* Chromatic */
    {"tr_prod_", BODY_ALNUM, 18},   /* Trigger.dev */
    {"tr_dev_", BODY_ALNUM, 18},    /* Trigger.dev, development */
    {"signkey-", BODY_URL, 60},     /* Inngest */

    /* Registries */
    {"npm_", BODY_ALNUM, 30},      /* npm */
    {"pypi-AgE", BODY_URL, 40},    /* PyPI and TestPyPI */
    {"rubygems_", BODY_ALNUM, 40}, /* RubyGems */
    {"oy2", BODY_ALNUM, 43},       /* NuGet */
    {"cio", BODY_ALNUM, 32},       /* crates.io */
    {"CLOJARS_", BODY_ALNUM, 50},  /* Clojars */
    {"jsrp_", BODY_ALNUM, 30},     /* JSR */
    {"dckr_pat_", BODY_URL, 20},   /* Docker Hub, personal */
    {"dckr_oat_", BODY_URL, 20},   /* Docker Hub, organisation */
    {"AKCp", BODY_ALNUM, 60},      /* Artifactory, API key */
    {"cmVmdGtu", BODY_BASE64, 50}, /* Artifactory, reference token */

    /* Models */
    {"sk-", BODY_URL, 30},         /* OpenAI, DeepSeek and others */
    {"sk-proj-", BODY_URL, 20},    /* OpenAI, project */
    {"sk-ant-", BODY_URL, 20},     /* Anthropic, every kind */
    {"T3BlbkFJ", BODY_AROUND, 40}, /* OpenAI, every kind */
    {"hf_", BODY_ALNUM, 30},       /* Hugging Face */
    {"api_org_", BODY_ALNUM, 30},  /* Hugging Face, organisation */
    {"gsk_", BODY_ALNUM, 40},      /* Groq */
    {"xai-", BODY_URL, 40},        /* xAI */
    {"pplx-", BODY_ALNUM, 40},     /* Perplexity */
    {"r8_", BODY_ALNUM, 32},       /* Replicate */
    {"csk-", BODY_ALNUM, 40},      /* Cerebras */
    {"fw_", BODY_ALNUM, 22},       /* Fireworks */
    {"tgp_v1_", BODY_URL, 36},     /* Together */
    {"nvapi-", BODY_URL, 40},      /* NVIDIA */
    {"esecret_", BODY_ALNUM, 20},  /* Anyscale */
    {"rpa_", BODY_ALNUM, 36},      /* RunPod */
    {"pcsk_", BODY_URL, 40},       /* Pinecone */
    {"lsv2_", BODY_URL, 36},       /* LangSmith */
    {"llx-", BODY_ALNUM, 40},      /* LlamaCloud */
    {"tvly-", BODY_URL, 28},       /* Tavily */
    {"jina_", BODY_URL, 40},       /* Jina */
    {"fc-", BODY_HEX, 32},         /* Firecrawl */
    {"pa-", BODY_URL, 43},         /* Voyage */
    {"e2b_", BODY_HEX, 36},        /* E2B */
    {"wandb_v1_", BODY_URL, 40},   /* Weights & Biases */
    {"KGAT_", BODY_ALNUM, 30},     /* Kaggle */
    {"sk_", BODY_ALNUM, 32},       /* ElevenLabs and others */
    {"bb_live_", BODY_URL, 24},    /* Browserbase */
    {"sk_car_", BODY_ALNUM, 20},   /* Cartesia */
    {"pk_prod_", BODY_ALNUM, 28},  /* Courier */
    {"VF.DM.", BODY_DOTTED, 36},   /* Voiceflow */
    {"VF.WS.", BODY_DOTTED, 36},   /* Voiceflow, workspace */
    {"flp_", BODY_ALNUM, 40},      /* Friendli */

    /* Monitoring and flags */
    {"glc_", BODY_BASE64, 32},     /* Grafana Cloud */
    {"glsa_", BODY_URL, 32},       /* Grafana, service account */
    {"eyJrIjoi", BODY_BASE64, 50}, /* Grafana, API key */
    {"sntrys_", BODY_BASE64, 40},  /* Sentry, organisation */
    {"sntryu_", BODY_ALNUM, 40},   /* Sentry, user */
    {"sntrya_", BODY_ALNUM, 40},   /* Sentry, app */
    {"sntryi_", BODY_ALNUM, 40},   /* Sentry, integration */
    {"NRAK-", BODY_ALNUM, 24},     /* New Relic, user */
    {"NRAA-", BODY_ALNUM, 24},     /* New Relic, admin */
    {"NRII-", BODY_URL, 24},       /* New Relic, insert */
    {"NRIQ-", BODY_URL, 24},       /* New Relic, query */
    {"NRRA-", BODY_ALNUM, 24},     /* New Relic, REST */
    {"dt0c01.", BODY_DOTTED, 60},  /* Dynatrace */
    {"dt0s", BODY_DOTTED, 60},     /* Dynatrace, platform */
    {"hcaik_", BODY_ALNUM, 40},    /* Honeycomb, ingest */
    {"xaat-", BODY_URL, 36},       /* Axiom, API */
    {"xapt-", BODY_URL, 36},       /* Axiom, personal */
    {"phx_", BODY_ALNUM, 36},      /* PostHog, personal */
    {"phs_", BODY_ALNUM, 36},      /* PostHog, project secret */
    {"pha_", BODY_ALNUM, 36},      /* PostHog, OAuth access */
    {"phr_", BODY_ALNUM, 36},      /* PostHog, OAuth refresh */
    {"NRAL", BODY_AROUND, 40},     /* New Relic, licence */
    {"rootly_", BODY_HEX, 60},     /* Rootly */
    {"pdus+_", BODY_URL, 60},      /* PagerDuty, OAuth */

    /* Chat, trackers and documents */
    {"xoxb-", BODY_URL, 20},        /* Slack, bot */
    {"xoxp-", BODY_URL, 20},        /* Slack, user */
    {"xoxa-", BODY_URL, 20},        /* Slack, app */
    {"xoxr-", BODY_URL, 20},        /* Slack, refresh */
    {"xoxs-", BODY_URL, 20},        /* Slack, session */
    {"xoxc-", BODY_URL, 20},        /* Slack, client */
    {"xoxd-", BODY_BASE64, 20},     /* Slack, cookie */
    {"xoxe-", BODY_URL, 20},        /* Slack, rotating refresh */
    {"xoxe.", BODY_DOTTED, 20},     /* Slack, rotating access */
    {"xapp-", BODY_URL, 20},        /* Slack, app-level */
    {"xwfp-", BODY_URL, 20},        /* Slack, workflow */
    {":AA", BODY_URL, 32},          /* Telegram, after the bot's number */
    {"ATATT", BODY_BASE64, 40},     /* Atlassian, API */
    {"ATCTT", BODY_BASE64, 40},     /* Atlassian, access */
    {"ATOA", BODY_ALNUM, 40},       /* Atlassian, OAuth */
    {"lin_api_", BODY_ALNUM, 32},   /* Linear */
    {"lin_oauth_", BODY_ALNUM, 32}, /* Linear, OAuth */
    {"ntn_", BODY_ALNUM, 36},       /* Notion */
    {"secret_", BODY_ALNUM, 40},    /* Notion, older */
    {"figd_", BODY_URL, 32},        /* Figma */
    {"pat-na1-", BODY_URL, 32},     /* HubSpot */
    {"pat-eu1-", BODY_URL, 32},     /* HubSpot */
    {"CFPAT-", BODY_URL, 36},       /* Contentful */
    {"pat", BODY_JWT, 79},          /* Airtable */
    {"tfp_", BODY_DOTTED, 40},      /* Typeform */
    {"rdme_", BODY_ALNUM, 60},      /* ReadMe */
    {"fio-u-", BODY_URL, 50},       /* Frame.io */
    {"sl.u.", BODY_DOTTED, 100},    /* Dropbox */
    {"sl.B", BODY_DOTTED, 100},     /* Dropbox, older */
    {"p8e-", BODY_URL, 30},         /* Adobe */
    {"EAA", BODY_ALNUM, 90},        /* Meta */
    {"sk.eyJ", BODY_DOTTED, 40},    /* Mapbox */
    {"apify_api_", BODY_ALNUM, 30}, /* Apify */
    {"xoxo-", BODY_URL, 20},        /* Slack, legacy */
    {"IGQV", BODY_URL, 100},        /* Instagram */
    {"IGAA", BODY_URL, 100},        /* Instagram */
    {"s-s4t2ud-", BODY_HEX, 60},    /* 42 Intra */
    {"s-s4t2af-", BODY_HEX, 60},    /* 42 Intra */
    {"figu_", BODY_URL, 32},        /* Figma, OAuth */
    {"waka_", BODY_URL, 36},        /* WakaTime */
    {"nyk_", BODY_ALNUM, 60},       /* Nylas */
    {"!AQ", BODY_DOTTED, 80},       /* Salesforce, after the organisation's id */
    {"1000.", BODY_JWT, 65},        /* Zoho */
    {"tkn.v1_", BODY_BASE64, 60},   /* Teamwork */
    {"5Aep861", BODY_DOTTED, 70},   /* Salesforce, refresh */

    /* Payment and shops */
    {"sk_live_", BODY_ALNUM, 16},                /* Stripe, Clerk and others */
    {"sk_test_", BODY_ALNUM, 16},                /* Stripe, test */
    {"sk_prod_", BODY_ALNUM, 16},                /* Stripe */
    {"rk_live_", BODY_ALNUM, 16},                /* Stripe, restricted */
    {"rk_test_", BODY_ALNUM, 16},                /* Stripe, restricted test */
    {"whsec_", BODY_BASE64, 24},                 /* Stripe and Svix, webhook */
    {"sq0atp-", BODY_URL, 20},                   /* Square, access */
    {"sq0csp-", BODY_URL, 36},                   /* Square, OAuth */
    {"EAAA", BODY_URL, 60},                      /* Square */
    {"access_token$production$", BODY_PATH, 32}, /* Braintree */
    {"access-production-", BODY_URL, 36},        /* Plaid */
    {"access-sandbox-", BODY_URL, 36},           /* Plaid, sandbox */
    {"access-development-", BODY_URL, 36},       /* Plaid, development */
    {"pdl_live_apikey_", BODY_URL, 40},          /* Paddle */
    {"FLWSECK", BODY_URL, 18},                   /* Flutterwave */
    {"shpat_", BODY_ALNUM, 30},                  /* Shopify, admin */
    {"shpca_", BODY_ALNUM, 30},                  /* Shopify, custom app */
    {"shppa_", BODY_ALNUM, 30},                  /* Shopify, private app */
    {"shpss_", BODY_ALNUM, 30},                  /* Shopify, shared secret */
    {"shippo_live_", BODY_ALNUM, 36},            /* Shippo */
    {"shippo_test_", BODY_ALNUM, 36},            /* Shippo, test */
    {"EZAK", BODY_ALNUM, 50},                    /* EasyPost */
    {"EZTK", BODY_ALNUM, 50},                    /* EasyPost, test */
    {"duffel_live_", BODY_URL, 40},              /* Duffel */
    {"duffel_test_", BODY_URL, 40},              /* Duffel, test */
    {"rk_prod_", BODY_ALNUM, 16},                /* Stripe, restricted */
    {"sq0csb-", BODY_URL, 36},                   /* Square, sandbox */
    {"pdl_sdbx_apikey_", BODY_URL, 40},          /* Paddle, sandbox */
    {"polar_oat_", BODY_ALNUM, 36},              /* Polar */
    {"APP_USR-", BODY_URL, 60},                  /* Mercado Pago */
    {"xnd_production_", BODY_ALNUM, 40},         /* Xendit */
    {"ramp_sec_", BODY_ALNUM, 40},               /* Ramp */
    {"shltm_", BODY_URL, 36},                    /* Flexport */
    {"flb_live_", BODY_ALNUM, 20},               /* Fleetbase */

    /* Mail */
    {"SG.", BODY_JWT, 50},       /* SendGrid */
    {"key-", BODY_HEX, 32},      /* Mailgun */
    {"xkeysib-", BODY_URL, 60},  /* Brevo, API */
    {"xsmtpsib-", BODY_URL, 60}, /* Brevo, SMTP */
    {"re_", BODY_URL, 33},       /* Resend */
    {"mlsn.", BODY_ALNUM, 50},   /* MailerSend */

    /* Databases */
    {"sbp_", BODY_URL, 36},             /* Supabase, personal */
    {"sb_secret_", BODY_URL, 24},       /* Supabase, secret key */
    {"pscale_tkn_", BODY_DOTTED, 30},   /* PlanetScale, service */
    {"pscale_pw_", BODY_DOTTED, 30},    /* PlanetScale, password */
    {"pscale_oauth_", BODY_DOTTED, 30}, /* PlanetScale, OAuth */
    {"napi_", BODY_ALNUM, 50},          /* Neon, API */
    {"npg_", BODY_ALNUM, 12},           /* Neon, password */
    {"AVNS_", BODY_URL, 16},            /* Aiven and DigitalOcean, password */
    {"mdb_sa_sk_", BODY_URL, 30},       /* MongoDB Atlas */
    {"CCDB1_", BODY_URL, 40},           /* CockroachDB Cloud */
    {"AstraCS:", BODY_PATH, 60},        /* DataStax Astra */
    {"xau_", BODY_ALNUM, 30},           /* Xata */

    /* Webhooks */
    {"hooks.slack.com/services/", BODY_PATH, 24},             /* Slack */
    {"hooks.slack.com/workflows/", BODY_PATH, 24},            /* Slack, workflow */
    {"hooks.slack.com/triggers/", BODY_PATH, 24},             /* Slack, trigger */
    {"discord.com/api/webhooks/", BODY_PATH, 40},             /* Discord */
    {"discordapp.com/api/webhooks/", BODY_PATH, 40},          /* Discord, older */
    {"webhook.office.com/webhookb2/", BODY_PATH, 40},         /* Microsoft Teams */
    {"outlook.office.com/webhook/", BODY_PATH, 40},           /* Microsoft Teams, older */
    {"hooks.zapier.com/hooks/catch/", BODY_PATH, 10},         /* Zapier */
    {"maker.ifttt.com/trigger/", BODY_PATH, 28},              /* IFTTT */
    {"open.feishu.cn/open-apis/bot/v2/hook/", BODY_PATH, 30}, /* Feishu */
    {"api.netlify.com/build_hooks/", BODY_PATH, 20},          /* Netlify */
    {"vercel.com/v1/integrations/deploy/", BODY_PATH, 30},    /* Vercel */
    {"tines.com/webhook/", BODY_PATH, 40},                    /* Tines */
    {"mcp.zapier.com/api/mcp/s/", BODY_PATH, 30},             /* Zapier, MCP */
    {"g.alchemy.com/v2/", BODY_PATH, 20},                     /* Alchemy */
    {"infura.io/v3/", BODY_PATH, 30},                         /* Infura */
    {"hc-ping.com/", BODY_PATH, 20},                          /* Healthchecks */

    /* No vendor's own */
    {"eyJ", BODY_JWT, 30},                         /* JSON Web Token */
    {"ZXlKaGJHY2lPaU", BODY_BASE64, 60},           /* a JSON Web Token in base64 */
    {"LS0tLS1CRUdJTiBQUklWQVRF", BODY_BASE64, 40}, /* a PKCS#8 key in base64 */
    {"LS0tLS1CRUdJTiBSU0EgUFJJ", BODY_BASE64, 40}, /* an RSA key in base64 */
    {"LS0tLS1CRUdJTiBFQyBQUklW", BODY_BASE64, 40}, /* an EC key in base64 */
    {"LS0tLS1CRUdJTiBPUEVOU1NI", BODY_BASE64, 40}, /* an OpenSSH key in base64 */
    {"b3BlbnNzaC1rZXktdjE", BODY_BASE64, 40},      /* an OpenSSH key without its armour */
};
const size_t VENDOR_SHAPE_COUNT = COUNT(VENDOR_SHAPES);

const char *const VENDOR_NAMES[] = {
    "airtable",    "algolia",     "anthropic",  "artifactory", "asana",        "bitly",
    "bugsnag",     "circleci",    "cloudflare", "cloudinary",  "codecov",      "cohere",
    "contentful",  "coveralls",   "datadog",    "deepl",       "deepseek",     "digitalocean",
    "discord",     "doppler",     "dropbox",    "elevenlabs",  "facebook",     "fastly",
    "figma",       "gemini",      "grafana",    "groq",        "heroku",       "honeycomb",
    "hubspot",     "huggingface", "intercom",   "jfrog",       "launchdarkly", "mailchimp",
    "mailgun",     "mailjet",     "mapbox",     "mistral",     "mixpanel",     "netlify",
    "newrelic",    "ngrok",       "okta",       "onesignal",   "openai",       "openrouter",
    "openweather", "opsgenie",    "pagerduty",  "paypal",      "pinecone",     "postmark",
    "pushover",    "rollbar",     "sendgrid",   "shodan",      "snyk",         "sourcegraph",
    "splunk",      "spotify",     "telegram",   "travis",      "trello",       "twilio",
    "twitch",      "twitter",     "vercel",     "virustotal",  "wandb",        "zendesk",
    NULL};

static bool is_upper_or_digit(char c)
{
    return is_upper(c) || is_digit(c);
}

static bool is_any_base64(char c)
{
    return is_base64(c) || is_dotted(c);
}

static bool is_marked_token(char c)
{
    return is_dotted(c) || c == '~';
}

static bool is_path(char c)
{
    return is_dotted(c) || c == '/' || c == '@' || c == '$' || c == ':' || c == '%';
}

static bool is_dot(char c)
{
    return c == '.';
}

/* What the shortest body consists of, and what the token may go on with. */
static const struct {
    bool (*start)(char);
    bool (*rest)(char);
} ALPHABETS[] = {
    [BODY_HEX] = {is_hex, is_word},          [BODY_UPPER] = {is_upper_or_digit, is_alnum},
    [BODY_ALNUM] = {is_alnum, is_base64url}, [BODY_URL] = {is_base64url, is_base64url},
    [BODY_DOTTED] = {is_dotted, is_dotted},  [BODY_BASE64] = {is_any_base64, is_any_base64},
    [BODY_JWT] = {is_dotted, is_dotted},     [BODY_AROUND] = {is_marked_token, is_marked_token},
    [BODY_PATH] = {is_path, is_path},
};

static bool starts_token(const struct scan *scan, const struct shape *shape, size_t at)
{
    if (shape->body == BODY_AROUND || shape->prefix[0] == '!')
        return true;
    if (shape->prefix[0] == ':')
        return at - text_skip_back(scan->text, at, is_digit, BOT_NUMBER) == BOT_NUMBER;
    return scan_word_starts(scan, at);
}

/* A short prefix turns up by chance: in cache-key-<digest>, or after a "/" or "+" of any base64. */
static bool is_chance(struct text text, const struct shape *shape, struct span token)
{
    size_t length = strlen(shape->prefix);
    bool is_joined =
        is_one_of(text_at(text, token.start - 1), "-_") && is_alnum(text_at(text, token.start - 2));

    if (is_joined && (length == 3 || shape->body == BODY_HEX))
        return !text_has(text, token.start, "eyJ");
    if (length > 4 || !text_all((struct text){shape->prefix, length}, is_alnum))
        return false;
    size_t lead = token.start - text_skip_back(text, token.start, is_base64, SHORT_BODY);
    bool deep_inside = lead == SHORT_BODY && text_at(text, token.start - 1) != '=' &&
                       !text_is_wordy(text_slice(text, token.start - lead, token.start));
    return shape->body != BODY_UPPER && (deep_inside || text_at(text, token.end) == '+');
}

static bool is_identifier(const struct shape *shape, struct text body)
{
    bool unmistakable =
        strlen(shape->prefix) > 3 && shape->shortest >= 20 && text_all(body, is_alnum);
    if (unmistakable || shape->body == BODY_PATH)
        return false;
    return text_wordiness(body) >= (body.len < SHORT_BODY ? IDENTIFIER_IF_SHORT : IDENTIFIER);
}

static size_t token_start(struct text text, size_t mark)
{
    size_t start = text_skip_back(text, mark, is_marked_token, LONGEST_LEAD);
    return start < mark && text_at(text, start - 1) == '\\' ? start + 1 : start;
}

static size_t shape_rule(struct scan *scan, size_t at, const void *row)
{
    const struct shape *shape = row;
    struct text text = scan->text;
    if (!text_has(text, at, shape->prefix) || !starts_token(scan, shape, at))
        return at;
    size_t body = shape->body == BODY_AROUND ? token_start(text, at) : at + strlen(shape->prefix);
    size_t least = body + shape->shortest;
    size_t end = text_skip(text_slice(text, 0, least), body, ALPHABETS[shape->body].start);
    if (end < least)
        return at;
    end = text_skip(text, end > at ? end : at, ALPHABETS[shape->body].rest);
    struct span token = {at, text_skip_back(text, end, is_dot, end - least)};
    struct text rest = text_slice(text, body, token.end);
    if (shape->body == BODY_JWT && !text_any(rest, is_dot))
        return end;
    if (is_identifier(shape, rest) || is_chance(text, shape, token))
        return end;
    if (shape->body == BODY_AROUND || shape->body == BODY_PATH)
        token.start = body;
    else if (shape->prefix[0] == ':')
        token.start++;
    scan_hide(scan, token);
    return end;
}

void vendors_register(struct scan *scan)
{
    for (size_t i = 0; i < VENDOR_SHAPE_COUNT; i++)
        scan_register(scan, VENDOR_SHAPES[i].prefix, shape_rule, &VENDOR_SHAPES[i]);
}
