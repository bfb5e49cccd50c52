# From the project's root: docker build -f deploy/Dockerfile -t headend:0.1.0 .
# That image has a light install. For every command, add --build-arg INSTALL=whole.
ARG INSTALL=light

FROM python:3.11-slim-bookworm AS light
WORKDIR /source
COPY . .
RUN python deploy/install-light /opt/headend

FROM light AS whole
RUN /opt/headend/bin/pip install -c requirements.lock .

FROM ${INSTALL} AS build

FROM python:3.11-slim-bookworm
RUN useradd --uid 10001 --user-group --no-create-home --shell /usr/sbin/nologin headend \
 && install -d -o headend -g headend -m 700 /var/lib/headend
COPY --from=build /opt/headend /opt/headend
# The caches of the trainer and the charts go under HOME. The daemon writes only its state.
ENV PATH=/opt/headend/bin:$PATH HOME=/tmp
USER 10001:10001
VOLUME /var/lib/headend
EXPOSE 9464
HEALTHCHECK --interval=10s --start-period=30s \
  CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz', timeout=5)"]
ENTRYPOINT ["headend"]
CMD ["run", "/etc/headend/headend.yaml"]
