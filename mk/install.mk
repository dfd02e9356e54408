# make install    puts everything under $(DESTDIR)$(PREFIX); make uninstall takes it away again
# make deb        builds a Debian package into $(DIST)
# make wheel      builds a Python wheel that carries its libraries; make sdist, its source archive

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
ZSHDIR ?= $(DATADIR)/zsh/site-functions
DIST ?= $(BUILD)/dist
DEB_MAINTAINER ?= blobd maintainers <maintainers@blobd.invalid>

LAYOUT = $(foreach name,DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR DATADIR UNITDIR SYSUSERSDIR ZSHDIR \
	BUILD VERSION LIBBLOBD_SONAME,$(name)='$($(name))')

.PHONY: install uninstall deb wheel sdist wheel-tools

install: all
	@$(LAYOUT) packaging/install-files install

uninstall:
	@$(LAYOUT) packaging/install-files uninstall

deb:
	@scripts/install-dependencies build
	@$(MAKE) all
	@$(LAYOUT) DEB_MAINTAINER='$(DEB_MAINTAINER)' packaging/deb/build-deb '$(DIST)'

# In a second make, since the extension is compiled with the headers of the environment's Python.
wheel: wheel-tools
	@$(MAKE) python
	@$(PYTHON) -B packaging/python_package.py '$(DIST)' --extension $(BUILD)/python/blobd/_native.so

sdist: wheel-tools
	@$(PYTHON) -B packaging/python_package.py '$(DIST)'

# After the .deb if both are asked for, so that two apt-gets or two makes do not race.
wheel-tools: | $(filter deb,$(MAKECMDGOALS))
	@scripts/install-dependencies wheel $(VENV)
