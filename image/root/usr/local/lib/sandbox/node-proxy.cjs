// Behind the gate, the shim has a Node before 24 load this. Most of those ignore NODE_USE_ENV_PROXY.
'use strict';
const [major, minor] = process.versions.node.split('.').map(Number);

function isLocal(host) {
  return /^(127\.|0\.0\.0\.0$|\[?::1?\]?$|sandbox$|(.*\.)?localhost$)/.test(host);
}

function tunnel(host, port, tlsOptions, done) {
  const path = `${host.includes(':') && host[0] !== '[' ? `[${host}]` : host}:${port}`;
  const gate = { host: '127.0.0.1', port: 3128, method: 'CONNECT', path, agent: false };
  require('http').request(gate).on('error', done).on('connect', (reply, socket) => {
    if (reply.statusCode !== 200) {
      socket.destroy();
      return done(new Error(reply.statusMessage));
    }
    const servername = require('net').isIP(host) ? undefined : host;
    done(null, tlsOptions ? require('tls').connect({ servername, ...tlsOptions, host, socket }) : socket);
  }).end();
}

function routeAgent(agent, isSecure) {
  const direct = agent.createConnection;
  agent.createConnection = function (options, done) {
    if (options.socketPath || isLocal(options.host)) return direct.call(this, options, done);
    tunnel(options.host, options.port, isSecure && options, done);
  };
}

function connectForFetch({ hostname, port, protocol }, done) {
  const isSecure = protocol === 'https:';
  const place = { host: hostname.replace(/^\[|\]$/g, ''), port: port || (isSecure ? 443 : 80) };
  if (!isLocal(place.host)) return tunnel(place.host, place.port, isSecure && {}, done);
  const socket = require(isSecure ? 'tls' : 'net').connect(place).once('error', done);
  socket.once(isSecure ? 'secureConnect' : 'connect', () => done(null, socket.off('error', done)));
}

// Only a program that fetches pays for loading the library.
function routeFetch() {
  const key = Symbol.for('undici.globalDispatcher.1');
  const direct = globalThis.fetch;
  let isRouted = false;
  globalThis.fetch = function fetch(...args) {
    if (!isRouted && (!globalThis[key] || globalThis[key].constructor.name === 'Agent')) {
      new Headers();
      globalThis[key] = new globalThis[key].constructor({ connect: connectForFetch });
    }
    isRouted = true;
    return direct(...args);
  };
}

if (major < 24 && !(major === 22 && minor >= 21)) {
  routeAgent(require('http').globalAgent, false);
  routeAgent(require('https').globalAgent, true);
  if (globalThis.fetch) routeFetch();
}
