// mcp_client.mjs sdk|legacy|auto PROGRAM: works through `sandbox mcp` with an official client library.
const [kind, command] = process.argv.slice(2);
const from = kind === "sdk" ? "@modelcontextprotocol/sdk/client" : "@modelcontextprotocol/client";
const { Client } = await import(kind === "sdk" ? `${from}/index.js` : from);
const { StdioClientTransport } = await import(`${from}/stdio${kind === "sdk" ? ".js" : ""}`);

const client = new Client({ name: "test", version: "1" },
                          kind === "sdk" ? {} : { versionNegotiation: { mode: kind } });
await client.connect(new StdioClientTransport({ command, args: ["mcp"], env: process.env }));

const call = (name, args, options) => client.callTool(
    { name, arguments: args }, ...(kind === "sdk" ? [undefined] : []), options);
const use = async (name, args) => JSON.parse((await call(name, args)).content[0].text);

const { tools } = await client.listTools();
const { id } = await use("create", {});
await use("write_file", { id, path: "a", content: "one\n" });
const ran = await use("run", { id, command: "cat a" });
const aborted = await call("run", { id, command: "sleep 772" }, { signal: AbortSignal.timeout(1500) })
    .then(() => false, () => true);
const left = await use("run", { id, command: "sleep 1; pgrep -cxf 'sleep 772'" });
console.log(JSON.stringify({
    id, tools: tools.length, stdout: ran.stdout, aborted, left: left.stdout,
    patch: (await use("diff", { id })).patch, refused: (await call("destroy", { id })).isError,
    version: client.getNegotiatedProtocolVersion?.() ?? null,
}));
await client.close();
