# Installing and packaging; see docs/dev/packaging.md. The image's build does without this file.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/sandbox
BASHDIR ?= $(DATADIR)/bash-completion/completions
ZSHDIR ?= $(DATADIR)/zsh/site-functions
FISHDIR ?= $(DATADIR)/fish/vendor_completions.d

PAGES := $(wildcard docs/*.md)
DEV_PAGES := $(wildcard docs/dev/*.md)
TARBALL := $(BUILD)/sandbox-$(VERSION).tar.gz
# Where Homebrew is to fetch the tarball from.
DIST_URL ?= file://$(abspath $(TARBALL))

.PHONY: install uninstall dist deb

# $(call put,MODE,FOLDER,NAME) installs what comes on stdin, by a rename: the old one may be running.
put = (umask 022 && mkdir -p "$(DESTDIR)$(2)" && cd "$(DESTDIR)$(2)" && cat >".$(3).new" && \
	test -s ".$(3).new" && chmod $(1) ".$(3).new" && mv -f ".$(3).new" "$(3)")

install: $(BUILD)/sandbox
	@$(call put,755,$(BINDIR),sandbox) <$<
	@$< help --man | $(call put,644,$(MANDIR)/man1,sandbox.1)
	@$< completion bash | $(call put,644,$(BASHDIR),sandbox)
	@$< completion zsh | $(call put,644,$(ZSHDIR),_sandbox)
	@$< completion fish | $(call put,644,$(FISHDIR),sandbox.fish)
	@for page in README.md LICENSE; do $(call put,644,$(DOCDIR),$$page) <$$page || exit; done
	@for page in $(notdir $(PAGES)); do $(call put,644,$(DOCDIR)/docs,$$page) <docs/$$page || exit; done
	@for page in $(notdir $(DEV_PAGES)); do \
		$(call put,644,$(DOCDIR)/docs/dev,$$page) <docs/dev/$$page || exit; done
	@echo "Installed $(DESTDIR)$(BINDIR)/sandbox"

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/sandbox" "$(DESTDIR)$(MANDIR)/man1/sandbox.1" \
		"$(DESTDIR)$(BASHDIR)/sandbox" "$(DESTDIR)$(ZSHDIR)/_sandbox" "$(DESTDIR)$(FISHDIR)/sandbox.fish"
	@for page in README.md LICENSE $(PAGES) $(DEV_PAGES); do \
		rm -f "$(DESTDIR)$(DOCDIR)/$$page" || exit; done
	@rmdir "$(DESTDIR)$(DOCDIR)/docs/dev" "$(DESTDIR)$(DOCDIR)/docs" "$(DESTDIR)$(DOCDIR)" \
		2>/dev/null || true

dist:
	@sh packaging/dist.sh $(VERSION) $(TARBALL) "$(DIST_URL)"

deb: $(BUILD)/sandbox
	@rm -rf $(BUILD)/deb
	@$(MAKE) -s install DESTDIR=$(BUILD)/deb/debian/sandbox PREFIX=/usr \
		ZSHDIR=/usr/share/zsh/vendor-completions >/dev/null
	@CC="$(CC)" sh packaging/deb.sh $(VERSION) $(BUILD)/deb $$($(PKG_CONFIG) --libs $(LOADED)) -lwslay
